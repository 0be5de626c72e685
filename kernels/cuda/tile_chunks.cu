// Large tiles. Each job writes one contiguous chunk of output in aligned 16-byte stores.
//
// All chunks are gathered by one pattern, so a thread works out its offsets once. Neighbouring jobs
// with one source share the gathering.
// variants: UNIT=u8,u16,u32,u64,u128
#include "walk.cuh"

struct TileChunks {
  Walk<u32> jobs;
  Walk<u32> pattern;  // a step for each unit of a chunk; offsets are below 2^32
  Divisor<u32> jobs_per_piece, pieces;
  i64 overlap[2];
  u32 jobs_per_block;
};

using Word = WordOf<UNIT>;
constexpr u32 MAX_JOBS = 64;
constexpr u32 CHUNK_BYTES = THREADS * (sizeof(UNIT) < 4 ? 16 * sizeof(UNIT) : 64);
constexpr u32 WORDS = CHUNK_BYTES / THREADS / sizeof(Word);
constexpr u32 UNITS_PER_WORD = sizeof(Word) / sizeof(UNIT);

struct Job {
  u64 source, destination;
  u32 skip;
};

__device__ Job find_job(const TileChunks& args, u32 index) {
  Addresses ends = args.jobs.at(index);
  u32 piece = args.jobs_per_piece.quotient(index);
  if (args.pieces.take(piece) + 1 < args.pieces.size) return {ends.first, ends.second, 0};
  return {ends.first - args.overlap[0], ends.second - args.overlap[1], u32(args.overlap[1])};
}

// A thread's words of a chunk. Consecutive threads hold consecutive words.
struct Gatherer {
  static constexpr u32 UNITS = WORDS * UNITS_PER_WORD;
  u32 offsets[UNITS];

  __device__ explicit Gatherer(const Walk<u32>& pattern) {
    u32 steps[UNITS];
#pragma unroll
    for (u32 i = 0; i < UNITS; i++) {
      // Units past the chunk's end repeat its last, so that no load needs a condition.
      u32 word = i / UNITS_PER_WORD * THREADS + threadIdx.x;
      steps[i] = min(word * UNITS_PER_WORD + i % UNITS_PER_WORD, pattern.len - 1);
      offsets[i] = pattern.starts.first;
    }
    const Axis<u32>* axis = pattern.axes;
#pragma unroll 1
    for (; axis + 1 < pattern.axes + pattern.rank; axis++) {
#pragma unroll
      for (u32 i = 0; i < UNITS; i++) offsets[i] += axis->by.take(steps[i]) * u32(axis->strides[0]);
    }
#pragma unroll
    for (u32 i = 0; i < UNITS; i++) offsets[i] += steps[i] * u32(axis->strides[0]);
  }

  template <class T> __device__ void gather(u64 source, T (&words)[WORDS]) const {
#pragma unroll
    for (u32 i = 0; i < UNITS; i++) {
      T& word = words[i / UNITS_PER_WORD];
      if (i % UNITS_PER_WORD == 0) word = read<UNIT>(source + offsets[i]);
      else if constexpr (sizeof(T) == 4) word += T(read<UNIT>(source + offsets[i])) << (i % UNITS_PER_WORD * 8 * sizeof(UNIT));
    }
  }
};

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
__device__ void write_chunk(const u128* staged, u32 bytes, Job job) {
  u32 head = min(job.skip + u32(-(job.destination + job.skip) % 16), bytes);
  u32 vectors = (bytes - head) / 16;
  // Threads are skewed so that each warp writes whole lines.
  i32 first = threadIdx.x - u32(job.destination + head) / 16 % 8;
#pragma unroll
  for (u32 round = 0; round <= CHUNK_BYTES / 16 / THREADS; round++) {
    u32 vector = first + round * THREADS;
    if (vector < vectors) write(job.destination + head + 16 * vector, shifted(staged + head / 16 + vector, head % 16));
  }
  if (warp() == WARPS - 1) {
    u32 byte = lane() < 16 ? job.skip + lane() : head + 16 * vectors + lane() - 16;
    if (byte < (lane() < 16 ? head : bytes)) write(job.destination + byte, reinterpret_cast<const u8*>(staged)[byte]);
  }
}

KERNEL(TileChunks) {
  __shared__ Job jobs[MAX_JOBS];
  u32 first_job = blockIdx.x * args.jobs_per_block;
  u32 job_count = min(args.jobs_per_block, args.jobs.len - first_job);
  if (threadIdx.x < job_count) jobs[threadIdx.x] = find_job(args, first_job + threadIdx.x);
  const Gatherer gatherer(args.pattern);
  __syncthreads();

  u32 bytes = args.pattern.len * sizeof(UNIT);
  for (u32 next = 0, side = 0; next < job_count; side ^= 1) {
    u64 source = jobs[next].source;
    Word words[WORDS];
    gatherer.gather(source, words);
    if constexpr (sizeof(UNIT) == 16) {
      // Every destination is aligned, so the words go straight out.
      for (; next < job_count && jobs[next].source == source; next++) {
#pragma unroll
        for (u32 i = 0; i < WORDS; i++) {
          u32 byte = 16 * (i * THREADS + threadIdx.x);
          if (byte >= jobs[next].skip && byte < bytes) write(jobs[next].destination + byte, words[i]);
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
