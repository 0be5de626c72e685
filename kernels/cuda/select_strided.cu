// Where's first pass over a strided view, or against a second one.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128 INDEX=u32,u64
#include "strided.cuh"

KERNEL(4, SelectStrided<INDEX>) {
  constexpr u32 IN_FLIGHT = 2, N = ELEMENT::PER_VECTOR;
  __shared__ SpanBits shared;
  const Scratch& scratch = args.counting.scratch;
  u64 start = u64(blockIdx.x) * scratch.span_len, end = start + scratch.len_of(blockIdx.x);
#pragma unroll 1
  for (u32 first = threadIdx.x; first < scratch.span_len / N; first += IN_FLIGHT * THREADS) {
    u32 answers[IN_FLIGHT];
    test_strided<ELEMENT>(args, start + first * N, THREADS * N, end, answers);
    shared.put<N>(first, answers);
  }
  finish_span(args.counting, shared, 0);
}
