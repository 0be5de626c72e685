// Moves selected rows between their places and a packed table. The rows of the grid share the
// units of each batch, so that a few long rows still fill the device.
// variants: UNIT=u8,u16,u32,u64,u128 INDEX=u32,u64
#include "batches.cuh"
#include "walk.cuh"

template <class Index> struct Gather {
  u128 fill;
  Scratch scratch;
  Walk<Index> places;
  Walk<Index> units;  // of one row: their offsets from its place and from its start in the table
  Divisor<Index> units_per_row;
  u64 table, rows;
  i64 row_stride;
  Sharing sharing;
  u32 is_scatter;
};

constexpr u32 IN_FLIGHT = 4;

// Moves this warp's share of a batch. If the move `is_plain`, each of its walks has one axis.
__device__ void move_batch(const Gather<INDEX>& args, const Batch& batch, bool is_plain, bool is_scatter) {
  u64 first_row = args.table + batch.first_hit * args.row_stride;
  INDEX items = batch.count * args.units.len, step = gridDim.y * batch.members * 32 * IN_FLIGHT;
#pragma unroll 1
  for (INDEX first = (blockIdx.y * batch.members + batch.member) * 32 * IN_FLIGHT + lane(); first < items; first += step) {
    UNIT loaded[IN_FLIGHT];
    u64 destinations[IN_FLIGHT];
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) {
      // Items past the end repeat the last, so that no load needs a condition.
      INDEX row = min(first + 32 * i, items - 1), number = args.units_per_row.take(row), element = INDEX(batch.base) + batch.positions[row];
      Addresses unit = is_plain ? args.units.along_outermost({}, number) : args.units.at(number);
      u64 place = (is_plain ? args.places.along_outermost(args.places.starts, element) : args.places.at(element)).first + unit.first;
      u64 packed = first_row + row * args.row_stride + unit.second;
      loaded[i] = read<UNIT>(is_scatter ? packed : place);
      destinations[i] = is_scatter ? place : packed;
    }
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) if (first + 32 * i < items) *at<UNIT>(destinations[i]) = loaded[i];
  }
}

KERNEL(4, Gather<INDEX>) {
  __shared__ BlockParts own;
  own.work_out(args.scratch, args.sharing);
  for_each_batch(args.scratch, own, args.rows, [&](const Batch& batch) {
    // The commonest move is compiled apart, which makes it much shorter.
    if (args.places.rank == 1 && args.units.rank == 1 && !args.is_scatter) move_batch(args, batch, true, false);
    else move_batch(args, batch, false, args.is_scatter);
  });
  if (args.is_scatter) return;

  u64 threads = u64(gridDim.x) * gridDim.y * THREADS, thread = (u64(blockIdx.y) * gridDim.x + blockIdx.x) * THREADS + threadIdx.x;
  u64 padded = min(read<u64>(args.scratch.total), args.rows) * args.units.len;
#pragma unroll 1
  for (u64 item = padded + thread; item < args.rows * args.units.len; item += threads) {
    INDEX row = item, unit = args.units_per_row.take(row);
    *at<UNIT>(args.table + row * args.row_stride + args.units.at(unit).second) = Vector<UNIT>{args.fill}.part[0];
  }
}
