// Sums tiles, in an order that the launch fixes.
//
// A block is `groups` of `term_lanes` by `sum_lanes` threads, laid out as the terms are in memory.
// The rows of the grid are parts of each sum, which a second launch adds up.
// variants: TERM=f16,bf16,f32,f64 INDEX=u32,u64
#include "walk.cuh"

enum Format : u32 { F16, BF16, F32, F64 };

// What one step of the walks covers.
enum Step : u32 {
  ONE_TERM,
  VECTOR_OF_SUMS,   // 16 bytes, each element for another sum
  VECTOR_OF_TERMS,  // 16 bytes, all for one sum
};

template <class Index> struct Grad {
  Walk<Index> sums, terms;
  i64 part_stride;
  u32 sum_lanes, term_lanes, groups;
  Step step;
  Format output;
};

struct f16 {
  using Sum = float;
  static constexpr Format FORMAT = F16;
  u16 bits;
  __device__ float widen() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  __device__ static f16 round(float sum) {
    f16 value;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(value.bits) : "f"(sum));
    return value;
  }
};

struct bf16 {
  using Sum = float;
  static constexpr Format FORMAT = BF16;
  u16 bits;
  __device__ float widen() const { return __uint_as_float(u32(bits) << 16); }
  __device__ static bf16 round(float sum) {
    u32 wide = __float_as_uint(sum);
    return {u16(sum != sum ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16)};
  }
};

template <class T, Format F> struct Plain {
  using Sum = T;
  static constexpr Format FORMAT = F;
  T bits;
  __device__ T widen() const { return bits; }
  __device__ static Plain round(T sum) { return {sum}; }
};
using f32 = Plain<float, F32>;
using f64 = Plain<double, F64>;

using Sum = TERM::Sum;
using Bits = decltype(TERM::bits);
constexpr u32 LEN = Vector<Bits>::LEN;

// Adds every `step`th term from `first` on, N elements at a time.
template <u32 N> __device__ void add_terms(const Walk<INDEX>& terms, u64 base, INDEX first, INDEX step, Sum (&sums)[LEN]) {
  constexpr u32 IN_FLIGHT = 4;
#pragma unroll 1
  for (u64 term = first; term < terms.len; term += IN_FLIGHT * u64(step)) {
    Vector<Bits> loaded[IN_FLIGHT] = {};
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) {
      if (term + i * step >= terms.len) continue;
      u64 address = base + terms.at(term + i * step).first;
      if (N == 1) loaded[i].part[0] = read<Bits>(address);
      else loaded[i].whole = read<u128>(address);
    }
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT * N; i++) sums[i % N] += TERM{loaded[i / N].part[i % N]}.widen();
  }
}

// Adds up N sums over the term lanes, into the first.
template <u32 N> __device__ void add_lanes(const Grad<INDEX>& args, u32 term_lane, Sum (&sums)[LEN]) {
  __shared__ Sum shared[N][THREADS];
#pragma unroll 1
  for (u32 half = args.term_lanes / 2; half > 0; half /= 2) {
#pragma unroll
    for (u32 i = 0; i < N; i++) if (term_lane >= half && term_lane < 2 * half) shared[i][threadIdx.x] = sums[i];
    __syncthreads();
#pragma unroll
    for (u32 i = 0; i < N; i++) if (term_lane < half) sums[i] += shared[i][threadIdx.x + half * args.sum_lanes];
  }
}

__device__ void store(u64 address, u32 index, Sum sum, Format format) {
  if (sizeof(Sum) == 8 || format == F32) at<Sum>(address)[index] = sum;
  else at<u16>(address)[index] = format == F16 ? f16::round(sum).bits : bf16::round(sum).bits;
}

KERNEL(4, Grad<INDEX>) {
  u32 row = threadIdx.x / args.sum_lanes, group = row / args.term_lanes;
  u32 term_lane = group < args.groups ? row % args.term_lanes : THREADS;
  INDEX sum = (INDEX(blockIdx.x) * args.groups + group) * args.sum_lanes + threadIdx.x % args.sum_lanes;
  bool is_live = group < args.groups && sum < args.sums.len;
  Addresses ends = args.sums.at(is_live ? sum : 0);

  Sum sums[LEN] = {};
  INDEX first = is_live ? blockIdx.y * args.term_lanes + term_lane : args.terms.len;
  if (args.step == ONE_TERM) add_terms<1>(args.terms, ends.first, first, gridDim.y * args.term_lanes, sums);
  else add_terms<LEN>(args.terms, ends.first, first, gridDim.y * args.term_lanes, sums);
  if (args.step == VECTOR_OF_SUMS) {
    add_lanes<LEN>(args, term_lane, sums);
  } else {
#pragma unroll
    for (u32 i = 1; i < LEN; i++) sums[0] += sums[i];
    add_lanes<1>(args, term_lane, sums);
  }
  if (!is_live || term_lane != 0) return;

  u64 output = ends.second + blockIdx.y * args.part_stride;
  if (args.step != VECTOR_OF_SUMS) {
    store(output, 0, sums[0], args.output);
  } else if (args.output == TERM::FORMAT) {
    Vector<Bits> rounded;
#pragma unroll
    for (u32 i = 0; i < LEN; i++) rounded.part[i] = TERM::round(sums[i]).bits;
    *at<u128>(output) = rounded.whole;
  } else {
#pragma unroll
    for (u32 i = 0; i < LEN; i++) store(output, i, sums[i], args.output);
  }
}
