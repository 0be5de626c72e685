// Reading the first pass's outcome back, in batches of hits.
//
// Memory takes writes fastest when few stretches of it are open at once, so a whole block works on
// one batch, unless there are too few hits for that to pay.
#pragma once
#include "scratch.cuh"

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
  for (u32 i = 0; i < EACH; i++) words[i] = segment + i * WARPS + warp() < end ? span.bits()[32 * (segment + i * WARPS) + threadIdx.x] : 0;
  u32 first = span.segment_starts()[segment], after = own + 1 < span.len / SEGMENT ? span.segment_starts()[own + 1] : span.count;
  u32 taken = __popc(__ballot_sync(ALL_LANES, own < end && after - first <= BATCH));
#pragma unroll 1
  for (u32 index = warp(); index < taken; index += WARPS) {
    u32 word = words[0], through = warp_scan(__popc(word)), count = __shfl_sync(ALL_LANES, through, 31);
    u16* listed = positions + (__shfl_sync(ALL_LANES, after, index) - first - count);
    u32 position = (segment + index) * SEGMENT;
    if (count < SEGMENT) {
      list_backwards(word, position + 32 * lane(), listed + through);
    } else {
      // Lanes that each listed a full word would all meet in two banks.
#pragma unroll 4
      for (u32 i = 0; i < SEGMENT; i += 32) listed[i + lane()] = position + i + lane();
    }
#pragma unroll
    for (u32 i = 1; i < EACH; i++) words[i - 1] = words[i];
  }
  segment += taken;
  return {first, __shfl_sync(ALL_LANES, after, taken - 1)};
}

// Visits the hits numbered below `limit` in one of the span's 2^`shift` parts. The whole block calls
// it; or one warp `is_alone` with a span that lists at most SEGMENT hits, before the block does.
template <class Visit>
__device__ void for_each_batch(const Span& span, u64 limit, u32 part, u32 shift, bool is_alone, Visit visit) {
  __shared__ __align__(16) u16 list[BATCH];
  if (span.count == 0 || span.first_hit >= limit) return;
  u32 wanted = min(u64(span.count), limit - span.first_hit), member = is_alone ? 0 : warp(), members = is_alone ? 1 : WARPS;
  u16 *room = list + (is_alone ? warp() * SEGMENT : 0), *positions = room;
  // A list is cut by its hits, and bits by their segments.
  u32 whole = span.is_listed() ? span.count : span.len / SEGMENT, next = whole * part >> shift, end = whole * (part + 1) >> shift;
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

// How a second pass shares the spans among its blocks.
struct Sharing {
  u32 shift;      // 2^shift blocks share each span
  u32 is_sparse;  // each block takes WARPS spans instead, and those with few hits go to one warp each
};

// Visits this block's share of the hits below `limit`.
template <class Visit> __device__ void for_each_batch(const Scratch& scratch, u64 limit, Sharing sharing, Visit visit) {
  // A block's spans lie far apart, so that a dense stretch of the input spreads over many blocks.
  u32 number = sharing.is_sparse ? blockIdx.x + lane() * gridDim.x : blockIdx.x >> sharing.shift;
  bool exists = number < scratch.spans && lane() < (sharing.is_sparse ? WARPS : 1);
  // The last spans come first, since their slots are the likeliest to be still in the cache.
  u32 index = exists ? scratch.spans - 1 - number : 0;
  Span own = scratch.span(index);
  bool is_light = sharing.is_sparse && own.is_listed() && own.count <= SEGMENT;
  u32 alone = __ballot_sync(ALL_LANES, exists && is_light && lane() == warp()), together = __ballot_sync(ALL_LANES, exists && !is_light);
#pragma unroll 1
  for (u32 turns = alone | together << WARPS; turns; turns &= turns - 1) {
    u32 turn = __ffs(turns) - 1, holder = turn % WARPS;
    Span span = scratch.span(__shfl_sync(ALL_LANES, index, holder), __shfl_sync(ALL_LANES, own.first_hit, holder), __shfl_sync(ALL_LANES, own.count, holder));
    for_each_batch(span, limit, blockIdx.x & ((1u << sharing.shift) - 1), sharing.shift, turn < WARPS, visit);
  }
}
