// Copies a transposed input through square patches of shared memory, so that both sides coalesce.
// variants: UNIT=u8,u16,u32,u64,u128
#include "walk.cuh"

struct TileTransposed {
  Axis<u32> reading, writing;  // along which the input and the output are contiguous
  Divisor<u32> down, across;   // the patches along each
  Walk<u32> rest;
};

constexpr u32 SIDE = sizeof(UNIT) <= 4 ? 64 : 32;
constexpr u32 ROWS_AT_ONCE = THREADS / SIDE;

KERNEL(5, TileTransposed) {
  // The padding puts a column's units in different banks.
  __shared__ UNIT patch[SIDE][SIDE + sizeof(WordOf<UNIT>) / sizeof(UNIT)];
  u32 block = blockIdx.x;
  u32 top = args.down.take(block) * SIDE, left = args.across.take(block) * SIDE;
  u32 height = args.reading.by.size - top, width = args.writing.by.size - left;
  Addresses corner = args.writing.advance(args.reading.advance(args.rest.at(block), top), left);
  u32 fast = threadIdx.x % SIDE, slow = threadIdx.x / SIDE;

  u64 from = args.writing.advance(args.reading.advance(corner, fast), slow).first;
  UNIT units[SIDE / ROWS_AT_ONCE];
#pragma unroll
  for (u32 i = 0; i < SIDE; i += ROWS_AT_ONCE) {
    units[i / ROWS_AT_ONCE] = fast < height && slow + i < width ? read<UNIT>(from + i * args.writing.strides[0]) : UNIT{};
  }
#pragma unroll
  for (u32 i = 0; i < SIDE; i += ROWS_AT_ONCE) patch[slow + i][fast] = units[i / ROWS_AT_ONCE];
  __syncthreads();

  u64 to = args.writing.advance(args.reading.advance(corner, slow), fast).second;
#pragma unroll
  for (u32 i = 0; i < SIDE; i += ROWS_AT_ONCE) {
    if (fast < width && slow + i < height) write(to + i * args.reading.strides[1], patch[fast][slow + i]);
  }
}
