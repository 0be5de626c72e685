// Large tiles. Each job writes one contiguous chunk of output in aligned 16-byte stores.
//
// All chunks are gathered by one pattern, so a thread works out its offsets once. Neighbouring jobs
// with one source share the gathering.
// variants: UNIT=u8,u16,u32,u64,u128
#include "pattern.cuh"

struct TileChunks {
  Divisor<u32> jobs_per_piece, pieces;
  i64 overlap[2];
  u32 jobs_per_block;
  u32 prefetched_lines;  // of each source
  u32 is_aligned;        // chunks are whole words and start on sectors, so gathered words can go straight out
  Pattern pattern;       // of a chunk
  Walk<u32> jobs;
};

using Word = WordOf<UNIT>;
constexpr u32 MAX_JOBS = 64;
constexpr u32 CHUNK_BYTES = THREADS * (sizeof(UNIT) < 4 ? 16 * sizeof(UNIT) : 64);
constexpr u32 WORDS = CHUNK_BYTES / THREADS / sizeof(Word);

// A job writes bytes from `skip` to `head`, then aligned vectors from `aligned` on, then the rest.
struct __align__(16) Job {
  u64 aligned;
  u32 head, vectors;
  u64 source;
  u32 skip;
};

__device__ Job find_job(const TileChunks& args, u32 index) {
  Addresses ends = args.jobs.at<4>(index);
  u32 piece = args.jobs_per_piece.quotient(index), skip = 0, bytes = args.pattern.len * sizeof(UNIT);
  if (args.pieces.take(piece) + 1 == args.pieces.size) ends.first -= args.overlap[0], ends.second -= skip = args.overlap[1];
  u32 head = min(skip + u32(-(ends.second + skip) % 16), bytes);
  return {ends.second + head, head, (bytes - head) / 16, args.pattern.source(ends.first), skip};
}

// The 16 bytes that start `shift` bytes into `staged`.
__device__ u128 shifted(const u128* staged, u32 shift) {
  if (shift == 0) return staged[0];
  u128 low = staged[0], high = staged[1];
  u32 words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (u32 by = 2; by > 0 && 4 * by >= sizeof(UNIT); by /= 2) {
#pragma unroll
    for (u32 i = 0; i < 4 + by; i++) words[i] = shift & 4 * by ? words[i + by] : words[i];
  }
  Vector<u32> result;
#pragma unroll
  for (u32 i = 0; i < 4; i++) {
    result.part[i] = sizeof(UNIT) < 4 ? __funnelshift_r(words[i], words[i + 1], 8 * shift) : words[i];
  }
  return result.whole;
}

// Writes a staged chunk to a destination of any alignment.
__device__ void write_chunk(const u128* staged, u32 bytes, const Job& shared_job) {
  const Job job = shared_job;
  // Threads are rotated so that the 512 bytes that a warp stores at once are aligned.
  u32 first = threadIdx.x - u32(job.aligned) / 16 % 32;
#pragma unroll
  for (u32 round = 0; round < CHUNK_BYTES / 16; round += THREADS) {
    u32 vector = (first + round) % (CHUNK_BYTES / 16);
    if (vector < job.vectors) write(job.aligned + 16 * vector, shifted(staged + job.head / 16 + vector, job.head % 16));
  }
  if (warp() == WARPS - 1) {
    u32 byte = lane() < 16 ? job.skip + lane() : job.head + 16 * job.vectors + lane() - 16;
    if (byte < (lane() < 16 ? job.head : bytes)) write(job.aligned - job.head + byte, reinterpret_cast<const u8*>(staged)[byte]);
  }
}

KERNEL(4, TileChunks) {
  __shared__ Job jobs[MAX_JOBS];
  // The grid's columns start together, and each goes through a stretch of the jobs.
  u32 first_job = (blockIdx.x * gridDim.y + blockIdx.y) * args.jobs_per_block;
  if (first_job >= args.jobs.len) return;
  u32 job_count = min(args.jobs_per_block, args.jobs.len - first_job);
  if (threadIdx.x < job_count) jobs[threadIdx.x] = find_job(args, first_job + threadIdx.x);
  const Gatherer<UNIT, WORDS> gatherer(args.pattern, threadIdx.x);
  __syncthreads();

  // A block gathers one chunk at a time, which alone would keep too few reads in flight.
  for (u32 job = 1 + warp(); job < job_count; job += WARPS) {
    if (jobs[job].source == jobs[job - 1].source) continue;
    for (u32 line = lane(); line < args.prefetched_lines; line += 32) prefetch(jobs[job].source + 128 * line);
  }

  u32 bytes = args.pattern.len * sizeof(UNIT);
  for (u32 next = 0, side = 0; next < job_count; side ^= 1) {
    u64 source = jobs[next].source;
    Word words[WORDS];
    gatherer.gather(source, words);
    if (args.is_aligned) {
      for (; next < job_count && jobs[next].source == source; next++) {
        u64 place = jobs[next].aligned;
        u32 skip = jobs[next].skip;
#pragma unroll
        for (u32 i = 0; i < WORDS; i++) {
          u32 byte = sizeof(Word) * (i * THREADS + threadIdx.x) - skip;
          if (byte < bytes - skip) write(place + byte, words[i]);
        }
      }
    } else {
      // With two sides, one barrier a chunk keeps its writers and the last chunk's readers apart.
      __shared__ u128 staged[2][CHUNK_BYTES / 16];
#pragma unroll
      for (u32 i = 0; i < WORDS; i++) reinterpret_cast<Word*>(staged[side])[i * THREADS + threadIdx.x] = words[i];
      __syncthreads();
      for (; next < job_count && jobs[next].source == source; next++) write_chunk(staged[side], bytes, jobs[next]);
    }
  }
}
