// Finishes a first pass whose bits are already in the slots.
// variants:
#include "seal.cuh"

KERNEL(6, Counting) {
  __shared__ SpanBits shared;
  const Scratch& scratch = args.scratch;
  for (u32 word = threadIdx.x; word < scratch.span_len / 32; word += THREADS) {
    shared.bits[word] = 32 * word < scratch.len_of(blockIdx.x) ? at<u32>(scratch.slot(blockIdx.x))[word] : 0;
  }
  finish_span(args, shared, 0);
}
