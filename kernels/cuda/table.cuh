// Writing the coordinates of hits.
#pragma once
#include "batches.cuh"
#include "walk.cuh"

template <class Index> struct Table {
  u64 output;
  i64 row_stride, column_stride;
  u64 rows;
  u64 first_column;  // this launch writes `rank` columns from here on
  u32 index_bytes;
  Divisor<u32> rank;
  u32 is_row_major;  // and dense; otherwise it is written column by column
  u32 is_flat;       // a coordinate is simply the element's number
  // The output is cut into aligned pieces of 64 coordinates. Every `strands`th piece has the same
  // columns in the same places, `rows_per_cycle` rows on. The first is for a lone warp.
  u32 strands[2], rows_per_cycle[2];
  Column<Index> columns[sizeof(Index) == 4 ? 8 : 32];

  // A warp writes a strand at a time, so each lane keeps the divisors of one pair of columns.
  __device__ void write_batch(const Batch& batch, i64 column_stride) const {
    auto element = [&](i32 row) { return Index(batch.base) + batch.positions[row]; };
    i32 count = batch.count;
    u32 ways = batch.members > 1 ? strands[1] : strands[0], cycle = batch.members > 1 ? rows_per_cycle[1] : rows_per_cycle[0];
#pragma unroll 1
    for (u32 job = batch.member; job < (is_row_major ? ways : ways * rank.size); job += batch.members) {
      u32 strand = is_row_major ? job : batch.member, column = is_row_major ? 0 : batch.members > 1 ? job / WARPS : job;
      u64 start = output + batch.first_hit * row_stride + (first_column + column) * column_stride;
      if (!is_row_major && row_stride != index_bytes) {
#pragma unroll 1
        for (i32 row = 32 * strand + lane(); row < count; row += 32 * ways) write_index(start + row * row_stride, columns[column].of(element(row)), index_bytes);
        continue;
      }
      i32 item = 64 * strand + 2 * lane() - (u32(start) >> (index_bytes / 4 + 1)) % 64;
      // The rows of the pair's first and second coordinate are `row` and `row + down`.
      u32 ahead = item + 64 * rank.size, left = is_row_major ? rank.take(ahead) : column;
      i32 row = is_row_major ? ahead - 64 : item, down = !is_row_major || left + 1 == rank.size;
      const Column<Index> first = columns[left], second = columns[is_row_major ? (down ? 0 : left + 1) : left];
      u64 address = start + item * i32(index_bytes);
      u32 cycle_bytes = cycle * u32(row_stride);

      if (row < 0) {
        if (row + down == 0) write_index(address + index_bytes, second.of(element(0)), index_bytes);
        row += cycle, address += cycle_bytes;
      }
      auto write_pairs = [&](bool divides) {
#pragma unroll 1
        for (; row + down < count; row += cycle, address += cycle_bytes) {
          Index a = element(row), b = element(row + down);
          if (divides) a = first.of(a), b = second.of(b);
          if (index_bytes == 8) write(address, ulonglong2{a, b});
          else write(address, uint2{u32(a), u32(b)});
        }
      };
      if (is_flat) write_pairs(false);
      else write_pairs(true);
      if (row < count) write_index(address, first.of(element(row)), index_bytes);
    }
  }
};
