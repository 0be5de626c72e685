// The end of Where's first pass: from a span's bits in shared memory to its slot, and the counts.
#pragma once
#include "scratch.cuh"

// Where the count goes besides the scratch: a word of host memory, if `address` is not 0.
struct Notice {
  u64 address, tag;

  __device__ void send(const Scratch& scratch, u64 count) const {
    if (address) *at<volatile u64>(address) = tag | count;
    *at<u64>(scratch.total) = count;
  }
};

struct Counting {
  Scratch scratch;
  Notice notice;
  u64 tally;  // the address of a word that is 0 before and after the kernel
};

struct SpanBits {
  // The word before `bits` holds, at its top, those of the elements before the first whole vector.
  __align__(16) u32 lead_in[4];
  u32 bits[MAX_SPAN / 32];
  u16 list[MAX_SPAN / SPARSE];
  u16 segment_starts[MAX_SPAN / SEGMENT];
  u32 warp_sums[WARPS];

  // Takes the `N` bits of vector `index`. A whole warp calls it, on consecutive vectors.
  template <u32 N> __device__ void put(u32 index, u32 answers) {
    if constexpr (N == 16) {
      reinterpret_cast<u16*>(bits)[index] = answers;
    } else {
#pragma unroll
      for (u32 held = N; held < 8; held *= 2) answers |= __shfl_down_sync(ALL_LANES, answers, held / N) << held;
      if (index % (8 / N) == 0) reinterpret_cast<u8*>(bits)[index / (8 / N)] = answers;
    }
  }

  // Counts the bits, which are `lead` elements late, and lists them if they are few. It follows a
  // barrier and ends with one. The result has no first hit yet.
  __device__ Span seal(const Scratch& scratch, u32 index, u32 lead) {
    constexpr u32 MOST = MAX_SPAN / 32 / THREADS;
    u32 each = max(scratch.span_len / 32 / THREADS, 1u), first = threadIdx.x * each;
    if (32 * first >= scratch.span_len) each = 0;
    u32 words[MOST], mine = 0, previous = each && lead ? (first ? bits[first - 1] : lead_in[3]) : 0;
#pragma unroll
    for (u32 i = 0; i < MOST; i++) {
      u32 word = i < each ? bits[first + i] : 0;
      words[i] = i < each ? __funnelshift_l(previous, word, lead) : 0;
      mine += __popc(words[i]);
      previous = word;
    }
    u32 end = warp_scan(mine);
    Sums sums = sum_over_warps(end, warp_sums);
    u32 start = sums.before + end - mine;

    Span span{u64(index) * scratch.span_len, 0, scratch.span_len, sums.total, bits, segment_starts};
    if (span.is_listed()) {
      span.slot = list;
#pragma unroll
      for (u32 i = 0; i < MOST; i++) {
        for (u32 word = words[i]; word; word &= word - 1) list[start++] = 32 * (first + i) + __ffs(word) - 1;
      }
    } else {
      if (each && first % 32 == 0) segment_starts[first / 32] = start;
#pragma unroll
      for (u32 i = 0; i < MOST; i++) if (lead && i < each) bits[first + i] = words[i];
    }
    __syncthreads();
    return span;
  }

  __device__ void save(const Scratch& scratch, u32 index, const Span& span) const {
    if (span.is_listed()) {
      for (u32 i = threadIdx.x; i < span.count; i += THREADS) at<u16>(scratch.slot(index))[i] = list[i];
      return;
    }
    for (u32 i = threadIdx.x; i < span.len / 128; i += THREADS) at<u128>(scratch.slot(index))[i] = reinterpret_cast<const u128*>(bits)[i];
    if (threadIdx.x < span.len / SEGMENT) at<u16>(scratch.segments(index))[threadIdx.x] = segment_starts[threadIdx.x];
  }
};

// Turns the spans' counts, which stand one place late, into their starts.
__device__ inline void sum_counts(const Scratch& scratch, u32 (&warp_sums)[WARPS]) {
  constexpr u32 ROUNDS = 16;
  u64* starts = at<u64>(scratch.starts);
  if (threadIdx.x == 0) starts[0] = 0;
  u64 carried = 0;
#pragma unroll 1
  for (u32 base = 0; base < scratch.spans; base += THREADS * ROUNDS) {
    u32 first = base + warp() * 32 * ROUNDS + lane(), ends[ROUNDS], running = 0;
#pragma unroll
    for (u32 i = 0; i < ROUNDS; i++) ends[i] = first + 32 * i < scratch.spans ? __ldcg(reinterpret_cast<u32*>(starts + 1 + first + 32 * i)) : 0;
#pragma unroll
    for (u32 i = 0; i < ROUNDS; i++) {
      ends[i] = warp_scan(ends[i]) + running;
      running = __shfl_sync(ALL_LANES, ends[i], 31);
    }
    Sums sums = sum_over_warps(running, warp_sums);
#pragma unroll
    for (u32 i = 0; i < ROUNDS; i++) if (first + 32 * i < scratch.spans) starts[1 + first + 32 * i] = carried + sums.before + ends[i];
    carried += sums.total;
    __syncthreads();
  }
}

// Seals and saves this block's span. The block that ends last sends the total and sums the counts.
__device__ inline void finish_span(const Counting& counting, SpanBits& shared, u32 lead) {
  // The tally counts blocks above this bit, and hits below it.
  constexpr u32 BLOCKS_SHIFT = 40;
  const Scratch& scratch = counting.scratch;
  __shared__ bool is_last;
  __syncthreads();
  Span span = shared.seal(scratch, blockIdx.x, lead);
  if (threadIdx.x == 0) {
    at<u64>(scratch.starts)[blockIdx.x + 1] = span.count;
    __threadfence();
    u64 before = atomicAdd(at<u64>(counting.tally), 1ull << BLOCKS_SHIFT | span.count);
    is_last = before >> BLOCKS_SHIFT == scratch.spans - 1;
    if (is_last) {
      counting.notice.send(scratch, before % (1ull << BLOCKS_SHIFT) + span.count);
      *at<u64>(counting.tally) = 0;
      __threadfence();
    }
  }
  shared.save(scratch, blockIdx.x, span);
  __syncthreads();
  if (is_last) sum_counts(scratch, shared.warp_sums);
}
