// Testing elements of any layout, alone or against a second operand.
#pragma once
#include "seal.cuh"
#include "test.cuh"
#include "walk.cuh"

template <class Index> struct SelectStrided {
  Counting counting;
  Test test;
  Walk<Index> input, other;  // each with at least two axes
  // For a transposed input: its rows, and the blocks along and across them.
  Divisor<Index> down, across;
  Index rows, row_len;
};

// A vector of the elements from step `first` on, of which `count` exist.
template <class E, class Index> __device__ u128 read_vector(const Walk<Index>& walk, Index first, u32 count) {
  using Word = WordOf<typename E::Lane>;
  constexpr u32 N = E::PER_VECTOR, WORD_BYTES = sizeof(Word);
  const Axis<Index>& inner = walk.axes[0];
  Index row = first, column = inner.by.take(row);
  i64 stride = inner.strides[0];
  u64 address = walk.at(row, 1).first + column * stride;
  Vector<Word> vector{};
  if (column + N <= inner.by.size) {
    if (stride == E::BYTES && address % 16 == 0) return read<u128>(address);
#pragma unroll
    for (u32 byte = 0; byte < 16; byte += sizeof(typename E::Lane)) {
      Word part = read<typename E::Lane>(address + byte / E::BYTES * stride + byte % E::BYTES);
      vector.part[byte / WORD_BYTES] += part << (byte % WORD_BYTES * 8);
    }
    return vector.whole;
  }
  // The vector crosses rows. Each element is shifted in from the top.
#pragma unroll 1
  for (u32 i = 0; i < N; i++, column++, address += stride) {
    if (column == inner.by.size) column = 0, address = walk.at(++row, 1).first;
    Vector<u32> held{vector.whole}, element{i < count ? read_element<E>(address) : u128{}}, shifted;
#pragma unroll
    for (u32 word = 0; word < 4; word++) {
      auto joined = [&](u32 index) { return index < 4 ? held.part[index % 4] : element.part[index % 4]; };
      u32 from = word + E::BYTES / 4;
      shifted.part[word] = __funnelshift_r(joined(from), joined(from + 1), E::BYTES % 4 * 8);
    }
    vector.whole = shifted.whole;
  }
  return vector.whole;
}

// The bits of M vectors, which start `gap` elements apart from step `first` on.
template <class E, u32 M, class Index>
__device__ void test_strided(const SelectStrided<Index>& args, u64 first, u32 gap, u64 end, u32 (&answers)[M]) {
  const Tester<E> tester{args.test};
  bool is_pair = args.test.comparing != WITH_RANGE;
  u128 elements[M] = {}, others[M] = {};
  u32 counts[M];
#pragma unroll
  for (u32 i = 0; i < M; i++, first += gap) {
    counts[i] = first < end ? min(u64(E::PER_VECTOR), end - first) : 0;
    if (counts[i]) elements[i] = read_vector<E>(args.input, Index(first), counts[i]);
    if (counts[i] && is_pair) others[i] = read_vector<E>(args.other, Index(first), counts[i]);
  }
#pragma unroll
  for (u32 i = 0; i < M; i++) {
    answers[i] = (is_pair ? tester.against(elements[i], others[i]) : tester.within(elements[i])) & ((1u << counts[i]) - 1);
  }
}
