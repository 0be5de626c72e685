// Where's second pass: the coordinates of the first hits, and padding after them.
// variants: INDEX=u32,u64
#include "table.cuh"

template <class Index> struct Write {
  Scratch scratch;
  u64 fill;
  u64 least;  // if the count was guessed: the table is wanted only for `least` to `rows` hits
  u32 is_guess;
  u32 is_packed;  // each column follows the last hit of the one before
  Sharing sharing;
  Table<Index> table;
};

KERNEL(5, Write<INDEX>) {
  const Table<INDEX>& table = args.table;
  __shared__ BlockParts own;
  own.work_out(args.scratch, args.sharing);
  u64 count = read<u64>(args.scratch.total);
  i64 column_stride = args.is_packed ? count * table.index_bytes : table.column_stride;
  bool is_wanted = !args.is_guess || (count >= args.least && count <= table.rows);
  for_each_batch(args.scratch, own, is_wanted ? table.rows : 0, [&](const Batch& batch) { table.write_batch(batch, column_stride); });
  if (args.is_guess || count >= table.rows) return;

  u32 series = table.is_row_major ? 1 : table.rank.size;
  u64 items = (table.rows - count) * (table.is_row_major ? table.rank.size : 1);
  i64 stride = table.is_row_major ? table.index_bytes : table.row_stride;
  for (u32 column = 0; column < series; column++) {
    u64 start = table.output + count * table.row_stride + (table.first_column + column) * column_stride;
#pragma unroll 1
    for (u64 i = u64(blockIdx.x) * THREADS + threadIdx.x; i < items; i += u64(gridDim.x) * THREADS) {
      write_index(start + i * stride, args.fill, table.index_bytes);
    }
  }
}
