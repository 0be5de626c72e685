// Gathering dense output from a strided source, whose offsets are below 2^32.
#pragma once
#include "walk.cuh"

// Where each unit comes from, as a sum that wraps: a stride for each unit before it, and a jump for
// each whole run of an axis's steps. No division waits for another, as those of a Walk do.
struct Pattern {
  struct Jump {
    Divisor<u32> every;
    u32 by;
  };
  static constexpr u32 MAX_JUMPS = 11;
  u32 len, start, stride, jump_count;
  Jump jumps[MAX_JUMPS];

  // Offsets count from the lowest address that is read, given the first unit's.
  __device__ u64 source(u64 first) const { return first - start; }
};

// A thread's WORDS words, which lie THREADS apart.
template <class Unit, u32 WORDS> struct Gatherer {
  using Word = WordOf<Unit>;
  static constexpr u32 UNITS_PER_WORD = sizeof(Word) / sizeof(Unit), UNITS = WORDS * UNITS_PER_WORD;
  u32 offsets[UNITS];

  __device__ Gatherer(const Pattern& pattern, u32 first_word) {
    u32 units[UNITS];
#pragma unroll
    for (u32 i = 0; i < UNITS; i++) {
      // Units past the end repeat the last, so that no load needs a condition.
      units[i] = min((first_word + i / UNITS_PER_WORD * THREADS) * UNITS_PER_WORD + i % UNITS_PER_WORD, pattern.len - 1);
      offsets[i] = pattern.start + units[i] * pattern.stride;
    }
    // Arguments are fetched soonest from places that the compiler knows.
#pragma unroll
    for (u32 j = 0; j < Pattern::MAX_JUMPS; j++) {
      if (j == pattern.jump_count) break;
#pragma unroll
      for (u32 i = 0; i < UNITS; i++) offsets[i] += pattern.jumps[j].every.quotient(units[i]) * pattern.jumps[j].by;
    }
  }

  __device__ void gather(u64 source, Word (&words)[WORDS]) const {
#pragma unroll
    for (u32 i = 0; i < UNITS; i++) {
      Word& word = words[i / UNITS_PER_WORD];
      if (i % UNITS_PER_WORD == 0) word = read<Unit>(source + offsets[i]);
      else if constexpr (UNITS_PER_WORD > 1) word += Word(read<Unit>(source + offsets[i])) << (i % UNITS_PER_WORD * 8 * sizeof(Unit));
    }
  }
};
