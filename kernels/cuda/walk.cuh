// Turning a step's number into addresses. Index is u32 for numbers below 2^31, and otherwise u64.
#pragma once
#include "common.cuh"

__device__ inline u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
__device__ inline u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

// Division by a multiplication and a shift.
template <class Index> struct Divisor {
  Index size, magic, shift;

  __device__ Index quotient(Index n) const { return multiply_high(2 * n, magic) >> u32(shift); }

  // Returns the remainder, and leaves the quotient in `n`.
  __device__ Index take(Index& n) const {
    Index whole = n;
    n = quotient(n);
    return whole - n * size;
  }
};

// One coordinate of an element: the steps along its axis before it, less those of the whole axes.
template <class Index> struct Column {
  Divisor<Index> step, whole;
  Index minus_size;

  __device__ Index of(Index element) const { return step.quotient(element) + whole.quotient(element) * minus_size; }
};

struct Addresses {
  u64 first, second;
};

template <class Index> struct Axis {
  Divisor<Index> by;
  i64 strides[2];

  __device__ Addresses advance(Addresses from, Index steps) const {
    return {from.first + steps * u64(strides[0]), from.second + steps * u64(strides[1])};
  }
};

// Nested loops over one or two operands, innermost first. There is at least one.
template <class Index> struct Walk {
  Addresses starts;
  Index len, rank;
  i64 outer_strides[2];  // the last axis's again, in a place that does not depend on the rank
  Axis<Index> axes[sizeof(Index) == 4 ? 12 : 40];

  // The addresses at step `index` of the loops from `axis` outwards.
  // The first UNROLLED of them take more code, and less time to fetch.
  template <u32 UNROLLED = 1> __device__ Addresses at(Index index, u32 axis = 0) const {
    Addresses addresses = starts;
#pragma unroll
    for (u32 i = 0; i < UNROLLED; i++, axis++) {
      if (axis + 1 >= u32(rank)) return along_outermost(addresses, index);
      addresses = axes[axis].advance(addresses, axes[axis].by.take(index));
    }
#pragma unroll 1
    for (; axis + 1 < u32(rank); axis++) addresses = axes[axis].advance(addresses, axes[axis].by.take(index));
    return along_outermost(addresses, index);
  }

  __device__ Addresses along_outermost(Addresses from, Index steps) const {
    return Axis<Index>{{}, {outer_strides[0], outer_strides[1]}}.advance(from, steps);
  }
};
