// Writing the coordinates of hits.
#pragma once
#include "scratch.cuh"
#include "walk.cuh"

// One coordinate of element n is n / step % size.
template <class Index> struct Column {
  Divisor<Index> step, size;
};

template <class Index> struct Table {
  u64 output;
  i64 row_stride, column_stride;
  u64 rows;
  u64 first_column;  // this launch writes `rank` columns from here on
  u32 index_bytes;
  Divisor<u32> rank;
  // In a dense row-major table, a lane meets the same column again after `phases` stores of its
  // warp, `rows_per_cycle` rows further on. Otherwise `phases` is 0, and it goes column by column.
  u32 phases, rows_per_cycle;
  Column<Index> columns[sizeof(Index) == 4 ? 8 : 32];

  // Each of a warp's stores covers an aligned stretch of the output, and each lane keeps one
  // column's divisors for as long as it can.
  __device__ void write_batch(const Batch& batch, Positions& positions, i64 column_stride) const {
    u64 start = output + batch.first_hit * row_stride + first_column * column_stride;
    u32 rows_per_store = phases ? rows_per_cycle : 32;
#pragma unroll 1
    for (u32 phase = 0; phase < (phases ? phases : rank.size); phase++) {
      u32 skew = u32(start + (phases ? 0 : phase * column_stride)) >> (index_bytes == 8 ? 3 : 2) & 31;
      u32 row = 32 + lane() - skew, column = phase;
      if (phases) {
        row = 32 * (rank.size + phase) + lane() - skew;
        column = rank.take(row);
      }
      const Column<Index> by = columns[column];
      // Rows before the batch wrap to large numbers.
      row -= 32;
      u64 address = start + i32(row) * row_stride + column * column_stride;
#pragma unroll 2
      for (; i32(row) < i32(batch.count); row += rows_per_store, address += rows_per_store * row_stride) {
        if (row >= batch.count) continue;
        Index steps = by.step.quotient(Index(batch.base) + positions[row]);
        write_index(address, by.size.take(steps), index_bytes);
      }
    }
  }
};
