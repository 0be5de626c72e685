// What Where's first pass leaves in temporary storage, and how it is read back.
//
// The elements are cut into spans, one for each block of the first pass. Each span has a slot with
// room for one bit an element, and the hits before each of its segments. A sparse span's slot lists
// the positions of its hits instead, which is less to write and to read.
#pragma once
#include "common.cuh"

constexpr u32 MAX_SPAN = 1 << 16;  // positions fit a u16
constexpr u32 SEGMENT = 1024;      // a word of bits for each lane of a warp
constexpr u32 SPARSE = 32;         // a span is sparse up to one hit in this many elements

// One span's hits, in global or in shared memory.
struct Span {
  u64 first_element, first_hit;
  u32 len, count;  // `len` counts the last span as whole
  const void* slot;
  const u16* segment_starts;

  __device__ bool is_listed() const { return count <= len / SPARSE; }
  __device__ const u16* list() const { return static_cast<const u16*>(slot); }
  __device__ const u32* bits() const { return static_cast<const u32*>(slot); }
};

struct Scratch {
  u64 total;   // the address of the number of hits
  u64 starts;  // of the hits before each span, and after the last
  u64 slots, segment_starts;
  u64 len;
  u32 span_len, spans;

  __device__ u64 slot(u32 span) const { return slots + u64(span) * (span_len / 8); }
  __device__ u64 segments(u32 span) const { return segment_starts + u64(span) * (span_len / SEGMENT * 2); }

  // The elements that `span` really has.
  __device__ u32 len_of(u32 span) const { return min(u64(span_len), len - u64(span) * span_len); }

  __device__ Span span(u32 index) const {
    u64 first = read<u64>(starts + 8ull * index), end = read<u64>(starts + 8ull * index + 8);
    return {u64(index) * span_len, first, span_len, u32(end - first), at<void>(slot(index)), at<u16>(segments(index))};
  }
};

// Some consecutive hits, which a warp works on together.
struct Batch {
  u64 first_hit, base;
  u32 count;
};

// A warp's list of a batch's positions.
struct Positions {
  // A gap after every 32 entries keeps the lanes of a full segment in different banks.
  u16 entries[SEGMENT + SEGMENT / 16];
  __device__ u16& operator[](u32 hit) { return entries[hit + hit / 32 * 2]; }
};

// Shares the hits of `span` that are numbered below `limit` among `workers` warps, and has this one
// call visit(batch, positions) on its share. A listed span is cut into multiples of `grain` hits.
template <class Visit>
__device__ void for_each_batch(const Span& span, u64 limit, u32 worker, u32 workers, u32 grain, Visit visit) {
  __shared__ Positions lists[WARPS];
  Positions& positions = lists[warp()];
  if (span.count == 0 || span.first_hit >= limit) return;
  u32 wanted = min(u64(span.count), limit - span.first_hit);

  bool is_listed = span.is_listed();
  u32 piece = ((span.count - 1) / (workers * grain) + 1) * grain;
  u32 batches = is_listed ? (span.count - 1) / piece + 1 : span.len / SEGMENT;
  u32 word = 0, start = 0;
  auto fetch = [&](u32 segment) {
    if (is_listed || segment >= batches) return;
    word = span.bits()[32 * segment + lane()];
    start = span.segment_starts[segment];
  };
  fetch(worker);
#pragma unroll 1
  for (u32 batch = worker; batch < batches; batch += workers) {
    u32 first = is_listed ? batch * piece : start, count = piece, bits = word;
    if (first >= wanted) return;
    fetch(batch + workers);
    if (is_listed) {
      for (u32 i = lane(); i < min(piece, wanted - first); i += 32) positions[i] = span.list()[first + i];
    } else {
      u32 end = warp_scan(__popc(bits));
      count = __shfl_sync(ALL_LANES, end, 31);
      // From the top bit down, which takes one instruction to find.
      while (bits) {
        u32 top = 31 - __clz(bits);
        positions[--end] = batch * SEGMENT + 32 * lane() + top;
        bits ^= 1u << top;
      }
    }
    __syncwarp();
    visit(Batch{span.first_hit + first, span.first_element, min(count, wanted - first)}, positions);
    __syncwarp();
  }
}

// Visits this block's share of the hits below `limit`, where `splits` blocks share each span.
template <class Visit> __device__ void for_each_batch(const Scratch& scratch, u64 limit, u32 splits, u32 grain, Visit visit) {
  if (blockIdx.x / splits >= scratch.spans) return;
  // The last spans come first, since their slots are the likeliest to be still in the cache.
  Span span = scratch.span(scratch.spans - 1 - blockIdx.x / splits);
  for_each_batch(span, limit, blockIdx.x % splits * WARPS + warp(), splits * WARPS, grain, visit);
}
