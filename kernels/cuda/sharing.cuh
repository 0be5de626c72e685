// Which hits each block of a second pass takes.
#pragma once
#include "scratch.cuh"
#include "walk.cuh"

// How a second pass shares the spans among its blocks. The spans form groups whose members lie far
// apart, and each group has blocks of its own. A span gets its even share of those, and more if it
// has more hits, so that clusters spread over the card.
struct Sharing {
  Divisor<u32> groups, part_hits;
  u32 span_shift;   // a group has 2^span_shift spans, at most 32
  u32 block_shift;  // and 2^block_shift blocks, at least one for WARPS spans
};

// One block's parts of the spans of its group.
struct BlockParts {
  struct __align__(16) Part {
    u64 first_hit;  // of the span
    u32 span, count;
    u32 next, end;  // a list is cut by its hits, and bits by their segments
  };
  Part parts[32];
  u32 light, heavy;  // a bit for each part that is for one warp, and for the whole block

  // One warp works it out, a span in each lane. A barrier must follow.
  __device__ void work_out(const Scratch& scratch, const Sharing& sharing) {
    if (warp() > 0) return;
    // Neighbouring blocks start on neighbouring spans.
    u32 blocks = 1 << sharing.block_shift, even_shift = max(sharing.block_shift, sharing.span_shift) - sharing.span_shift;
    u32 rest = blockIdx.x >> even_shift, number = sharing.groups.take(rest) + lane() * sharing.groups.size;
    u32 member = rest << even_shift | blockIdx.x & ((1 << even_shift) - 1);
    // The last spans come first, since their slots are the likeliest to be still in the cache.
    u32 index = number < scratch.spans ? scratch.spans - 1 - number : 0;
    Span span = scratch.span(index);
    u32 part = (member - (lane() << sharing.block_shift >> sharing.span_shift)) & (blocks - 1);
    u32 ways = max(min(sharing.part_hits.quotient(span.count), blocks), 1u << even_shift);
    bool has_part = number < scratch.spans && member < blocks && part < ways && span.count > 0;
    u32 next = 0, end = span.is_listed() ? span.count : span.len / SEGMENT;
    if (has_part && ways > 1) next = end * part / ways, end = end * (part + 1) / ways;
    parts[lane()] = {span.first_hit, index, span.count, next, end};
    // Only a block with several spans of its own has enough for a warp each.
    bool is_light = sharing.block_shift < sharing.span_shift && ways == 1 && span.is_listed() && span.count <= SEGMENT;
    u32 all = __ballot_sync(ALL_LANES, has_part), few = __ballot_sync(ALL_LANES, has_part && is_light);
    if (lane() == 0) light = few, heavy = all ^ few;
  }
};
