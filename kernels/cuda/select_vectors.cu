// Where's first pass over one or two operands whose rows are whole vectors: each either aligned and
// dense, or one element repeated. Comparisons with a broadcast operand are mostly of this kind.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128
#include "seal.cuh"
#include "test.cuh"
#include "walk.cuh"

struct SelectVectors {
  Counting counting;
  Test test;
  Walk<u32> vectors;
  u32 is_repeated[2];
};

__device__ u128 read_vector(u64 address, bool is_repeated) {
  if (!is_repeated) return read<u128>(address);
  Vector<u32> element{read_element<ELEMENT>(address)}, vector;
  if (ELEMENT::BYTES < 4) element.part[0] *= ELEMENT::BYTES == 1 ? 0x01010101 : 0x00010001;
#pragma unroll
  for (u32 i = 0; i < 4; i++) vector.part[i] = element.part[i % ((ELEMENT::BYTES + 3) / 4)];
  return vector.whole;
}

KERNEL(4, SelectVectors) {
  constexpr u32 IN_FLIGHT = 4, N = ELEMENT::PER_VECTOR;
  __shared__ SpanBits shared;
  const Tester<ELEMENT> tester{args.test};
  bool is_pair = args.test.comparing != WITH_RANGE;
  u32 per_span = args.counting.scratch.span_len / N;
#pragma unroll 1
  for (u32 round = threadIdx.x; round < per_span; round += IN_FLIGHT * THREADS) {
    u32 first = blockIdx.x * per_span + round, answers[IN_FLIGHT];
    u128 elements[IN_FLIGHT], others[IN_FLIGHT];
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) {
      // Vectors past the end repeat the last, so that no load needs a condition.
      Addresses both = args.vectors.at(min(first + i * THREADS, args.vectors.len - 1));
      elements[i] = read_vector(both.first, args.is_repeated[0]);
      if (is_pair) others[i] = read_vector(both.second, args.is_repeated[1]);
    }
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) {
      answers[i] = is_pair ? tester.against(elements[i], others[i]) : tester.within(elements[i]);
      if (first + i * THREADS >= args.vectors.len) answers[i] = 0;
    }
    shared.put<N>(round, answers);
  }
  finish_span(args.counting, shared, 0);
}
