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
constexpr u32 BITS = 8 * sizeof(Bits), MAX_THREAD_VECTORS = 8;
// A thread's bits take this many words. The list has room for one word of hits from each thread.
constexpr u32 WORD_VECTORS = 64 / BITS, WORDS = MAX_THREAD_VECTORS / WORD_VECTORS, LIST_LEN = THREADS * WORD_VECTORS * N;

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
__device__ void test_block(const Find& args, u32 skew, u64 (&own_words)[WORDS]) {
  __shared__ u64 words[WORDS * THREADS];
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

  u32 each = min(args.thread_vectors, WORD_VECTORS);
#pragma unroll
  for (u32 i = 0; i < WORDS; i++) {
    u64& word = own_words[i] = 0;
    if (i > 0 && i * WORD_VECTORS >= args.thread_vectors) continue;
    u32 own = threadIdx.x * args.thread_vectors + i * WORD_VECTORS, last = end / N - first - own;
    word = words[own / WORD_VECTORS] >> own % WORD_VECTORS * BITS & ~0ull >> (64 - each * BITS);
    if (own == 0) word |= strays & 0xffff;
    if (last < each) word |= u64(strays >> 16) << last * BITS;
    // Wide elements leave gaps between the vectors' bits, which close in pairs.
#pragma unroll
    for (u32 run = 1; N < 8 && run < 8; run *= 2) {
      u64 in_each_pair = run < 4 ? ~0ull / ((1ull << 16 * run) - 1) : 1;
      word = (word | word >> run * (8 - N)) & ((1ull << 2 * run * N) - 1) * in_each_pair;
    }
  }
}

// Lists this thread's hits, up to `end`.
__device__ void list_hits(const Find& args, const u64 (&words)[WORDS], u16* end) {
#pragma unroll
  for (int bit = MAX_THREAD_VECTORS * N > 32 ? MAX_THREAD_VECTORS * N - 32 : 0; bit >= 0; bit -= 32) {
    if (bit == 0 || bit < args.thread_vectors * N) end = list_backwards(words[bit / 64] >> bit % 64, threadIdx.x * args.thread_vectors * N + bit, end);
  }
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

// Each thread writes one column of every `rows_at_once`th row.
struct Writer {
  const Find& args;
  const u16* list;
  Column<u32> column;
  u32 first_row, first_element;

  // Writes the `count` hits in the list as the rows from `hit` on, as far as those exist.
  __device__ void write_rows(u32 hit, u32 count) const {
    u32 rows = first_row < args.rows_at_once ? min(count, args.rows - min(hit, args.rows)) : 0;
    u32 row = first_row, step = args.rows_at_once * args.rank.size * args.index_bytes;
    u64 address = args.output + (hit * args.rank.size + threadIdx.x) * args.index_bytes;
    // A block with a cluster of hits would end long after the others, if it took one row at a time.
    constexpr u32 IN_FLIGHT = 4;
#pragma unroll 1
    for (; row + (IN_FLIGHT - 1) * args.rows_at_once < rows; row += IN_FLIGHT * args.rows_at_once, address += IN_FLIGHT * step) {
      u32 coordinates[IN_FLIGHT];
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) coordinates[i] = coordinate(row + i * args.rows_at_once);
#pragma unroll
      for (u32 i = 0; i < IN_FLIGHT; i++) write_index(address + i * step, coordinates[i], args.index_bytes);
    }
#pragma unroll 1
    for (; row < rows; row += args.rows_at_once, address += step) write_index(address, coordinate(row), args.index_bytes);
  }

  __device__ u32 coordinate(u32 row) const { return column.of(first_element + list[row]); }
};

KERNEL(5, Find) {
  __shared__ u16 list[LIST_LEN];
  __shared__ u32 warp_sums[WARPS], first_hit;
  if (threadIdx.x == 0) first_hit = 0;
  u32 skew = u32(args.input) % 16 / sizeof(UNIT), through = 0;
  u64 words[WORDS];
  test_block(args, skew, words);
#pragma unroll
  for (u64 word : words) through += __popcll(word);
  through = warp_scan(through);
  Sums hits = sum_over_warps(through, warp_sums);
  bool is_last = blockIdx.x + 1 == gridDim.x;
  if (threadIdx.x == 0 && !is_last) at<volatile u64>(args.counts)[blockIdx.x] = args.epoch << COUNT_BITS | hits.total;

  u32 first_row = threadIdx.x, column = args.rank.take(first_row);
  const Writer writer{args, list, args.columns[column], first_row, blockIdx.x * args.block_vectors * N - skew};

  // Too many hits for the list are taken in two turns, by half of the warps each.
  static_assert(WARPS == 8);
  bool overflows = WORDS > 1 && hits.total > LIST_LEN, is_late = overflows && warp() >= WARPS / 2;
  u32 early = overflows ? warp_sums[0] + warp_sums[1] + warp_sums[2] + warp_sums[3] : hits.total;
  if (!is_late) list_hits(args, words, list + hits.before + through);
  if (32 * warp() < blockIdx.x) atomicAdd(&first_hit, await_counts(args));
  __syncthreads();
  if (threadIdx.x == 0 && is_last) args.notice.send(first_hit + hits.total);
  writer.write_rows(first_hit, early);
  if (!overflows) return;
  __syncthreads();
  if (is_late) list_hits(args, words, list + (hits.before + through - early));
  __syncthreads();
  writer.write_rows(first_hit + early, hits.total - early);
}
