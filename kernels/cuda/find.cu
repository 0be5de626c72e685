// Both of Where's passes at once, over the nonzero elements of a small dense input. It writes as many
// rows as fit, and needs no scratch.
//
// Its time is that of one thread's steps from start to end, so it takes as few as it can.
// variants: UNIT=u8,u16,u32,u64,u128
#include "notice.cuh"
#include "test.cuh"
#include "walk.cuh"

struct Find {
  u64 input, output;
  u64 significant;  // in each 8 bytes, the bits that make an element nonzero
  u64 counts;       // the address of a word for each block: the launch's epoch, and below it a count
  u64 epoch;
  Notice notice;
  u32 len, rows;
  u32 block_vectors, thread_vectors;  // the second is a power of two, and enough for the first
  u32 index_bytes;
  u32 rows_at_once;  // that give each thread at most one coordinate
  Divisor<u32> rank;
  Column<u32> columns[8];
};

constexpr u32 N = Vector<UNIT>::LEN;
using Bits = Either<N == 16, u16, u8>::Type;  // a bit for each element of a vector, and maybe more
constexpr u32 BITS = 8 * sizeof(Bits), MAX_THREAD_VECTORS = 64 / BITS;

// A bit for each element of the vector.
template <class Unit = UNIT> __device__ u32 nonzero_bits(u128 elements, u64 significant) {
  Vector<u32> x{elements};
  if constexpr (sizeof(Unit) < 4) {
    using Lanes = Tester<Element<Unit, 1>>;
#pragma unroll
    for (u32& word : x.part) word = Lanes::nonzero_size(word) | (word & u32(significant));
    return Lanes::collect(x.part);
  }
  u32 bits = 0;
#pragma unroll
  for (u32 i = 0; i < 4; i++) if (x.part[i] & u32(significant >> i % 2 * 32)) bits |= 1 << i * N / 4;
  return bits;
}

// Tests the block's vectors, and gives each thread a bit for each element of `thread_vectors`
// consecutive ones. They count from the aligned address `skew` elements before the input. A vector
// that is only partly input is read element by element. It has one barrier.
__device__ u64 test_block(const Find& args, u32 skew) {
  __shared__ u64 words[THREADS];
  u64 aligned = args.input - skew * sizeof(UNIT);
  u32 end = skew + args.len, first = blockIdx.x * args.block_vectors, whole_end = min(end / N, first + args.block_vectors);
  u128 loaded[MAX_THREAD_VECTORS] = {};
#pragma unroll
  for (u32 i = 0; i < MAX_THREAD_VECTORS; i++) {
    u32 vector = first + threadIdx.x + i * THREADS;
    if (vector < whole_end && (i > 0 || vector * N >= skew)) loaded[i] = read<u128>(aligned + 16ull * (first + threadIdx.x) + 16 * i * THREADS);
  }
  u32 edge = lane() < 16 ? 0 : end / N, stray = edge * N + lane() % 16;
  Vector<WordOf<UNIT>> stray_element{};
  if (edge - first < args.block_vectors && lane() % 16 < N && stray - skew < args.len) stray_element.part[0] = read<UNIT>(aligned + stray * sizeof(UNIT));
#pragma unroll
  for (u32 i = 0; i < MAX_THREAD_VECTORS; i++) {
    reinterpret_cast<Bits*>(words)[threadIdx.x + i * THREADS] = nonzero_bits(loaded[i], args.significant);
    if (i + 1 == args.thread_vectors) break;
  }
  u32 strays = __ballot_sync(ALL_LANES, nonzero_bits(stray_element.whole, args.significant));
  __syncthreads();

  u32 own = threadIdx.x * args.thread_vectors, last = end / N - first - own;
  u64 word = words[own / MAX_THREAD_VECTORS] >> own % MAX_THREAD_VECTORS * BITS & ~0ull >> (64 - args.thread_vectors * BITS);
  if (threadIdx.x == 0) word |= strays & 0xffff;
  if (last < args.thread_vectors) word |= u64(strays >> 16) << last * BITS;
  // Wide elements leave gaps between the vectors' bits, which close in pairs.
#pragma unroll
  for (u32 run = 1; N < 8 && run < 8; run *= 2) {
    u64 in_each_pair = run < 4 ? ~0ull / ((1ull << 16 * run) - 1) : 1;
    word = (word | word >> run * (8 - N)) & ((1ull << 2 * run * N) - 1) * in_each_pair;
  }
  return word;
}

constexpr u32 COUNT_BITS = 16;

// This thread's share of the counts of the blocks before its own, which the card starts first.
__device__ u32 await_counts(const Find& args) {
  constexpr u32 IN_FLIGHT = 4;
  u32 sum = 0;
#pragma unroll 1
  for (u32 first = 32 * warp(); first < blockIdx.x; first += IN_FLIGHT * THREADS) {
    u64 words[IN_FLIGHT], any;
    // The warp leaves the loop as one, or it would stay split.
    do {
      any = 0;
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) {
        u32 other = first + lane() + i * THREADS;
        any |= words[i] = other < blockIdx.x ? at<volatile u64>(args.counts)[other] ^ args.epoch << COUNT_BITS : 0;
      }
    } while (__any_sync(ALL_LANES, any >> COUNT_BITS != 0));
#pragma unroll
    for (u64 word : words) sum += word;
  }
  return sum;
}

KERNEL(5, Find) {
  __shared__ u16 list[THREADS * MAX_THREAD_VECTORS * N];
  __shared__ u32 warp_sums[WARPS], first_hit;
  if (threadIdx.x == 0) first_hit = 0;
  u32 skew = u32(args.input) % 16 / sizeof(UNIT);
  u64 word = test_block(args, skew);
  u32 through = warp_scan(__popcll(word)), own = threadIdx.x * args.thread_vectors * N;
  Sums hits = sum_over_warps(through, warp_sums);
  bool is_last = blockIdx.x + 1 == gridDim.x;
  if (threadIdx.x == 0 && !is_last) at<volatile u64>(args.counts)[blockIdx.x] = args.epoch << COUNT_BITS | hits.total;

  // Each thread writes one column of every `rows_at_once`th row.
  u32 row = threadIdx.x;
  const Column<u32> column = args.columns[args.rank.take(row)];
  list_backwards(word, own, list_backwards(word >> 32, own + 32, list + hits.before + through));
  if (32 * warp() < blockIdx.x) atomicAdd(&first_hit, await_counts(args));
  __syncthreads();
  if (threadIdx.x == 0 && is_last) args.notice.send(first_hit + hits.total);

  u32 rows = row < args.rows_at_once ? min(hits.total, args.rows - min(first_hit, args.rows)) : 0;
  u32 first = blockIdx.x * args.block_vectors * N - skew, step = args.rows_at_once * args.rank.size * args.index_bytes;
  u64 address = args.output + (first_hit * args.rank.size + threadIdx.x) * args.index_bytes;
#pragma unroll 2
  for (; row < rows; row += args.rows_at_once, address += step) write_index(address, column.of(first + list[row]), args.index_bytes);
}
