// Reading the first pass's outcome back, in batches of hits.
//
// Memory takes writes fastest when few stretches of it are open at once, so a whole block works on
// one batch, unless there are too few hits for that to pay.
#pragma once
#include "sharing.cuh"

// Some consecutive hits, which lie at `positions` after `base`. This warp is number `member` of the
// `members` that work on them.
struct Batch {
  u64 first_hit, base;
  u32 count;
  const u16* positions;
  u32 member, members;
};

constexpr u32 BATCH = WARPS * SEGMENT;  // the most hits in one

// Lists the hits of the next of the segments up to `end`, as many as fit a batch. It moves `segment`
// past those, and gives the numbers in the span of their first hit and of the one after their last.
__device__ inline uint2 list_segments(const Span& span, u32& segment, u32 end, u16* positions) {
  constexpr u32 EACH = 32 / WARPS;
  u32 words[EACH], own = segment + lane();
#pragma unroll
  for (u32 i = 0; i < EACH; i++) words[i] = segment + i * WARPS + warp() < end ? read<u32>(span.slot + 4 * (32 * (segment + i * WARPS) + threadIdx.x)) : 0;
  u32 first = span.hits_before(segment), after = own + 1 < span.len / SEGMENT ? span.hits_before(own + 1) : span.count;
  u32 taken = __popc(__ballot_sync(ALL_LANES, own < end && after - first <= BATCH));
  u32 earlier = __shfl_up_sync(ALL_LANES, after, 1), start = lane() > 0 ? earlier : first, occupied = __ballot_sync(ALL_LANES, after > start);
#pragma unroll 1
  for (u32 index = warp(); index < taken; index += WARPS) {
    if (occupied >> index & 1) {
      u16* listed = positions + (__shfl_sync(ALL_LANES, start, index) - first);
      list_backwards(words[0], (segment + index) * SEGMENT + 32 * lane(), listed + warp_scan(__popc(words[0])));
    }
#pragma unroll
    for (u32 i = 1; i < EACH; i++) words[i - 1] = words[i];
  }
  segment += taken;
  return {first, __shfl_sync(ALL_LANES, after, taken - 1)};
}

// Visits the hits numbered below `limit` in a part of a span: from `next` to `end` of its list, or
// of its segments. The whole block calls it; or one warp `is_alone` with a span that lists at most
// SEGMENT hits, before the block does.
template <class Visit>
__device__ void for_each_batch(const Span& span, u32 next, u32 end, u64 limit, bool is_alone, Visit visit) {
  __shared__ __align__(16) u16 list[BATCH];
  if (span.first_hit >= limit) return;
  u32 wanted = min(u64(span.count), limit - span.first_hit), member = is_alone ? 0 : warp(), members = is_alone ? 1 : WARPS;
  u16 *room = list + (is_alone ? warp() * SEGMENT : 0), *positions = room;
#pragma unroll 1
  while (next < end) {
    if (!is_alone) __syncthreads();
    uint2 hits{next, end};
    if (span.is_listed()) {
      // Each round waits for memory, so a list is copied in whole vectors.
#pragma unroll 1
      for (u32 i = next / 8 + 32 * member + lane(); 8 * i < end; i += 32 * members) reinterpret_cast<u128*>(room)[i] = read<u128>(span.slot + 16 * i);
      positions = room + next;
      next = end;
    } else {
      hits = list_segments(span, next, end, room);
    }
    if (is_alone) __syncwarp();
    else __syncthreads();
    if (hits.x < min(hits.y, wanted)) visit(Batch{span.first_hit + hits.x, span.first_element, min(hits.y, wanted) - hits.x, positions, member, members});
  }
}

// Visits the hits below `limit` in this block's `own` parts. It starts with a barrier.
template <class Visit> __device__ void for_each_batch(const Scratch& scratch, const BlockParts& own, u64 limit, Visit visit) {
  __syncthreads();
  // A block's light spans are neighbours in their group, so a warp gets at most one.
  static_assert(WARPS == 8);
  u32 alone = own.light & 0x01010101u << warp(), together = own.heavy;
#pragma unroll 1
  for (; alone | together; alone = 0) {
    u32 turn = 31 - __clz(alone ? alone : together);
    together &= ~(1u << turn);
    const BlockParts::Part part = own.parts[turn];
    for_each_batch(scratch.span(part.span, part.first_hit, part.count), part.next, part.end, limit, alone, visit);
  }
}
