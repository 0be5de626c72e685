// What Where's first pass leaves in temporary storage, and how it is read back.
//
// The elements are cut into spans, one for each block of the first pass. Each span has a slot with
// room for one bit an element, and the hits before each of its segments. A sparse span's slot lists
// the positions of its hits instead, which is less to write and to read.
#pragma once
#include "common.cuh"

constexpr u32 MAX_SPAN = 1 << 16;  // positions fit a u16
constexpr u32 SEGMENT = 1024;      // a word of bits for each lane of a warp
constexpr u32 SPARSE = 16;         // a span is sparse up to one hit in this many elements

__device__ inline bool is_sparse(u32 count, u32 span_len) { return count <= span_len / SPARSE; }

// One span's hits.
struct Span {
  u64 first_element, first_hit;
  u32 len, count;  // `len` counts the last span as whole
  u64 slot, segments;

  __device__ bool is_listed() const { return is_sparse(count, len); }
  __device__ const u16* list() const { return at<u16>(slot); }
  __device__ const u32* bits() const { return at<u32>(slot); }
  __device__ u32 hits_before(u32 segment) const { return read<u16>(segments + 2 * segment); }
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

  __device__ Span span(u32 index, u64 first_hit, u32 count) const {
    return {u64(index) * span_len, first_hit, span_len, count, slot(index), segments(index)};
  }

  __device__ Span span(u32 index) const {
    u64 first = read<u64>(starts + 8ull * index), end = read<u64>(starts + 8ull * index + 8);
    return span(index, first, end - first);
  }
};
