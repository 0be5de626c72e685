// Any strided copy, one unit a thread. It takes what the other kernels decline.
// variants: UNIT=u8,u16,u32,u64,u128 INDEX=u32,u64
#include "walk.cuh"

KERNEL(8, Walk<INDEX>) {
#pragma unroll 1
  for (INDEX i = INDEX(blockIdx.x) * THREADS + threadIdx.x; i < args.len; i += INDEX(gridDim.x) * THREADS) {
    Addresses unit = args.at<6>(i);
    *at<UNIT>(unit.second) = read<UNIT>(unit.first);
  }
}
