// Where's first pass over dense elements, which start at any multiple of their size.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128
#include "seal.cuh"
#include "test.cuh"

struct SelectDense {
  Counting counting;
  Test test;
  u64 input;
};

// Fills `shared` with the bits of this block's span, and returns how many elements late they are.
// Only aligned vectors are loaded; the few elements around them are read one by one.
template <class E> __device__ u32 test_dense(const SelectDense& args, SpanBits& shared) {
  constexpr u32 N = E::PER_VECTOR, IN_FLIGHT = 8;
  const Scratch& scratch = args.counting.scratch;
  const Tester<E> tester{args.test};
  u64 start = args.input + u64(blockIdx.x) * scratch.span_len * E::BYTES;
  u32 len = scratch.len_of(blockIdx.x), lead = min(u32(-start % 16) / E::BYTES, len);
  u32 vectors = (len - lead) / N, trail = (len - lead) % N;
  const u128* aligned = at<const u128>(start + lead * E::BYTES);

  u32 stray = lane() < 16 ? lane() : lead + vectors * N + lane() - 16;
  bool has_stray = warp() == 0 && stray < (lane() < 16 ? lead : len);
  u128 stray_element = has_stray ? read_element<E>(start + stray * E::BYTES) : u128{};

  // Most rounds are whole, and need no condition on their loads.
  constexpr u32 ROUND = IN_FLIGHT * THREADS;
  u32 round = 0, answers[IN_FLIGHT];
  u128 loaded[IN_FLIGHT];
#pragma unroll 1
  for (; round + ROUND <= vectors; round += ROUND) {
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) loaded[i] = __ldcs(aligned + round + threadIdx.x + i * THREADS);
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) answers[i] = tester.within(loaded[i]);
    shared.put<N>(round + threadIdx.x, answers);
  }
#pragma unroll 1
  for (; round < scratch.span_len / N; round += ROUND) {
    u32 first = round + threadIdx.x;
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) if (first + i * THREADS < vectors) loaded[i] = __ldcs(aligned + first + i * THREADS);
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) answers[i] = first + i * THREADS < vectors ? tester.within(loaded[i]) : 0;
    shared.put<N>(first, answers);
  }

  if (lead || trail) {
    __syncthreads();
    u32 strays = __ballot_sync(ALL_LANES, has_stray && tester.within(stray_element) & 1);
    if (threadIdx.x == 0) {
      shared.lead_in[3] = __funnelshift_r(0, strays & 0xffff, lead);
      if (trail) shared.bits[vectors * N / 32] |= strays >> 16 << (vectors * N % 32);
    }
  }
  return lead;
}

KERNEL(4, SelectDense) {
  __shared__ SpanBits shared;
  finish_span(args.counting, shared, test_dense<ELEMENT>(args, shared));
}
