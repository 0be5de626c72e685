// The number of hits before evenly spaced elements, one thread each.
// variants:
#include "scratch.cuh"

struct Offsets {
  Scratch scratch;
  u64 entries, step, limit, output;
  i64 stride;
  u32 index_bytes;
};

__device__ u64 hits_before(const Scratch& scratch, u64 element) {
  if (element == scratch.len) return read<u64>(scratch.total);
  Span span = scratch.span(element >> (__ffs(scratch.span_len) - 1));
  u32 position = element - span.first_element, before = 0;
  if (span.is_listed()) {
    for (u32 after = span.count; before < after;) {
      u32 middle = (before + after) / 2;
      if (span.list()[middle] < position) before = middle + 1;
      else after = middle;
    }
  } else {
    before = span.hits_before(position / SEGMENT) + __popc(span.bits()[position / 32] & ((1u << position % 32) - 1));
    for (u32 word = position / SEGMENT * 32; word < position / 32; word++) before += __popc(span.bits()[word]);
  }
  return span.first_hit + before;
}

KERNEL(8, Offsets) {
#pragma unroll 1
  for (u64 i = u64(blockIdx.x) * THREADS + threadIdx.x; i < args.entries; i += u64(gridDim.x) * THREADS) {
    write_index(args.output + i * args.stride, min(hits_before(args.scratch, i * args.step), args.limit), args.index_bytes);
  }
}
