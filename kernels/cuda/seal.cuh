// The end of Where's first pass: from a span's bits in shared memory to its slot, and the counts.
#pragma once
#include "notice.cuh"
#include "scratch.cuh"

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

  // Takes the `N` bits of M vectors, which lie THREADS apart from vector `index` on. A whole warp
  // calls it, on consecutive vectors.
  template <u32 N, u32 M> __device__ void put(u32 index, const u32 (&answers)[M]) {
    if constexpr (N >= 8) {
      using Bits = typename Either<N == 16, u16, u8>::Type;
#pragma unroll
      for (u32 i = 0; i < M; i++) reinterpret_cast<Bits*>(bits)[index + i * THREADS] = answers[i];
    } else {
      // Neighbouring lanes make whole bytes, for all of the vectors at once.
      using WordOfBytes = typename Either<(M <= 4), u32, u64>::Type;
      WordOfBytes bytes = 0;
#pragma unroll
      for (u32 i = 0; i < M; i++) bytes += WordOfBytes(answers[i]) << 8 * i;
#pragma unroll
      for (u32 held = N; held < 8; held *= 2) bytes += __shfl_down_sync(ALL_LANES, bytes, held / N) << held;
#pragma unroll
      for (u32 i = 0; i < M; i++) if (index % (8 / N) == 0) reinterpret_cast<u8*>(bits)[index / (8 / N) + i * THREADS * N / 8] = bytes >> 8 * i;
    }
  }

  // Counts the bits, which are `lead` elements late, and lists them if they are few. It follows a
  // barrier and ends with one.
  __device__ u32 seal(const Scratch& scratch, u32 lead) {
    // Each thread takes one vector of bits, or two of the longest span.
    u128* vectors = reinterpret_cast<u128*>(bits);
    bool takes_two = scratch.span_len > 128 * THREADS;
    u32 first = threadIdx.x << takes_two, mine = 0;
    bool takes_any = 128 * first < scratch.span_len;
    Vector<u32> taken[2] = {{takes_any ? vectors[first] : u128{}}, {takes_two ? vectors[first + 1] : u128{}}};
    auto word = [&](u32 i) -> u32& { return taken[i / 4].part[i % 4]; };
    if (lead && takes_any) {
      u32 previous = first ? bits[4 * first - 1] : lead_in[3];
#pragma unroll
      for (int i = 7; i >= 0; i--) if (i < 4 || takes_two) word(i) = __funnelshift_l(i ? word(i - 1) : previous, word(i), lead);
    }
#pragma unroll
    for (u32 i = 0; i < 8; i++) mine += __popc(word(i));
    u32 end = warp_scan(mine);
    Sums sums = sum_over_warps(end, warp_sums);
    u32 start = sums.before + end - mine;

    if (is_sparse(sums.total, scratch.span_len)) {
      u16* listed = list + start + mine;
#pragma unroll
      for (int i = 7; i >= 0; i--) listed = list_backwards(word(i), 128 * first + 32 * i, listed);
    } else if (takes_any) {
      if (first % (SEGMENT / 128) == 0) segment_starts[first / (SEGMENT / 128)] = start;
      if (lead) vectors[first] = taken[0].whole;
      if (lead && takes_two) vectors[first + 1] = taken[1].whole;
    }
    __syncthreads();
    return sums.total;
  }

  __device__ void save(const Scratch& scratch, u32 index, u32 count) const {
    bool is_listed = is_sparse(count, scratch.span_len);
    const u128* vectors = is_listed ? reinterpret_cast<const u128*>(list) : reinterpret_cast<const u128*>(bits);
#pragma unroll 1
    for (u32 i = threadIdx.x; i < (is_listed ? (count + 7) / 8 : scratch.span_len / 128); i += THREADS) at<u128>(scratch.slot(index))[i] = vectors[i];
    if (!is_listed && threadIdx.x < scratch.span_len / SEGMENT) at<u16>(scratch.segments(index))[threadIdx.x] = segment_starts[threadIdx.x];
  }
};

// Turns the spans' counts, which stand one place late, into their starts. It runs once, while the
// rest of the card waits, so its time is that of fetching its instructions: the loops stay rolled.
__device__ inline void sum_counts(const Scratch& scratch, SpanBits& shared) {
  // An odd number of counts for each thread keeps the threads in different banks.
  constexpr u32 EACH = 17, IN_FLIGHT = 8;
  // The span has been saved, so its bits and its list make room for the counts.
  constexpr u32 SUMMED_AT_ONCE = (sizeof shared.bits + sizeof shared.list) / 4;
  __shared__ u32 thread_starts[THREADS];
  u32* counts = reinterpret_cast<u32*>(&shared);
  u64* starts = at<u64>(scratch.starts);
  u64 carried = 0;
  if (threadIdx.x == 0) starts[0] = 0;
#pragma unroll 1
  for (u32 done = 0; done < scratch.spans; done += SUMMED_AT_ONCE) {
    u32 len = min(scratch.spans - done, SUMMED_AT_ONCE), mine = 0;
    u64* ends = starts + 1 + done;
#pragma unroll 1
    for (u32 first = threadIdx.x; first < len; first += IN_FLIGHT * THREADS) {
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT * THREADS; i += THREADS) counts[first + i] = __ldcg(reinterpret_cast<u32*>(ends + min(first + i, len - 1)));
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = EACH * threadIdx.x; i < min(EACH * (threadIdx.x + 1), len); i++) counts[i] = mine += counts[i];
    u32 end = warp_scan(mine);
    Sums sums = sum_over_warps(end, shared.warp_sums);
    thread_starts[threadIdx.x] = sums.before + end - mine;
    __syncthreads();
#pragma unroll 1
    for (u32 i = threadIdx.x; i < len; i += THREADS) ends[i] = carried + thread_starts[i / EACH] + counts[i];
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
  u32 count = shared.seal(scratch, lead);
  if (threadIdx.x == 0) {
    at<u64>(scratch.starts)[blockIdx.x + 1] = count;
    __threadfence();
    u64 before = atomicAdd(at<u64>(counting.tally), 1ull << BLOCKS_SHIFT | count);
    is_last = before >> BLOCKS_SHIFT == scratch.spans - 1;
    if (is_last) {
      __threadfence();
      u64 total = before % (1ull << BLOCKS_SHIFT) + count;
      counting.notice.send(total);
      *at<u64>(scratch.total) = total;
      *at<u64>(counting.tally) = 0;
    }
  }
  shared.save(scratch, blockIdx.x, count);
  __syncthreads();
  if (is_last) sum_counts(scratch, shared);
}
