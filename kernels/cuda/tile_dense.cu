// Tiles into dense output that starts on a word, unless chunks are quicker. A thread gathers its
// words and writes them, with nothing to set up or wait for.
// variants: UNIT=u8,u16,u32,u64,u128
#include "pattern.cuh"

struct TileDense {
  u64 input, output;
  u32 takes_several;  // each thread takes SEVERAL words, and otherwise one
  Pattern pattern;
};

using Word = WordOf<UNIT>;
constexpr u32 SEVERAL = 4;

template <u32 WORDS> __device__ void copy(const TileDense& args) {
  constexpr u32 UNITS_PER_WORD = sizeof(Word) / sizeof(UNIT);
  u32 first = blockIdx.x * WORDS * THREADS + threadIdx.x, whole = args.pattern.len / UNITS_PER_WORD;
  Word words[WORDS];
  Gatherer<UNIT, WORDS>(args.pattern, first).gather(args.pattern.source(args.input), words);
#pragma unroll
  for (u32 i = 0; i < WORDS; i++) {
    u32 word = first + i * THREADS;
    Word* place = at<Word>(args.output) + word;
    if (word < whole) *place = words[i];
    if constexpr (UNITS_PER_WORD > 1) {
#pragma unroll
      for (u32 unit = 0; unit + 1 < UNITS_PER_WORD; unit++) {
        if (word == whole && unit < args.pattern.len % UNITS_PER_WORD) reinterpret_cast<UNIT*>(place)[unit] = words[i] >> 8 * sizeof(UNIT) * unit;
      }
    }
  }
}

KERNEL(6, TileDense) {
  if (args.takes_several) copy<SEVERAL>(args);
  else copy<1>(args);
}
