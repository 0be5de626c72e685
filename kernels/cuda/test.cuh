// Testing 16 bytes of elements at once, by integer arithmetic on all the lanes of a register.
#pragma once
#include "common.cuh"

// An element as PARTS lanes of one unsigned type.
template <class L, u32 N> struct Element {
  using Lane = L;
  static constexpr u32 PARTS = N, BYTES = sizeof(L) * N, PER_VECTOR = 16 / BYTES;
};
using b8 = Element<u8, 1>;
using b16 = Element<u16, 1>;
using b32 = Element<u32, 1>;
using b64 = Element<u64, 1>;
using c64 = Element<u32, 2>;
using c128 = Element<u64, 2>;

enum Comparing : u32 { WITH_RANGE, UNSIGNED_PAIRS, SIGNED_PAIRS, FLOAT_PAIRS, BOOL_PAIRS };

// Arrays have an entry for each part of a complex number.
struct Test {
  u64 flip;                  // in every lane: XORed into negative values, to put floats in order
  u64 low[2], span[2];       // a key is in range if key - low <= span
  u64 infinity;              // in every lane
  u64 less, equal, greater;  // all ones for each outcome of a comparison that passes
  Comparing comparing;
  u32 invert;                // all ones if an element is a hit unless its parts all pass
};

// The top bit of each of eight bytes, from bit 7 up: a dot product weighs each by its place.
__device__ inline u32 eight(u32 low, u32 high) {
  u32 bits;
  asm("dp4a.u32.u32 %0, %1, 0x08040201, 0;" : "=r"(bits) : "r"(low & 0x80808080));
  asm("dp4a.u32.u32 %0, %1, 0x80402010, %0;" : "+r"(bits) : "r"(high & 0x80808080));
  return bits;
}

// At the speed of memory there is time for about 70 integer instructions a vector, so they count.
template <class E> struct Tester {
  using Word = WordOf<typename E::Lane>;
  static constexpr u32 LANE_BITS = 8 * sizeof(typename E::Lane), WORDS = Vector<Word>::LEN;
  static constexpr Word TOPS = ~Word(0) / typename E::Lane(~0ull) << (LANE_BITS - 1);
  const Test& test;

  // Answers are in the top bits of their lanes; the other bits mean nothing.
  __device__ static Word at_least(Word x, Word y) {
    return (x & ~y) | (~(x ^ y) & ((x | TOPS) - (y & ~TOPS)));
  }

  __device__ static Word nonzero_size(Word x) { return (x & ~TOPS) + ~TOPS; }

  __device__ Word key(Word x) const {
    Word signs = LANE_BITS == 16 ? (x >> 15 & 0x10001) * 0xffff : -(x >> (LANE_BITS - 1));
    return x ^ (signs & Word(test.flip));
  }

  __device__ u32 inverted(u32 bits) const { return (bits ^ test.invert) & ((1u << E::PER_VECTOR) - 1); }

  // A bit for each element, from the answers for its lanes.
  __device__ static u32 collect(const Word (&answers)[WORDS]) {
    if constexpr (LANE_BITS == 8) return (eight(answers[0], answers[1]) + (eight(answers[2], answers[3]) << 8)) >> 7;
    if constexpr (LANE_BITS == 16) return eight(__byte_perm(answers[0], answers[1], 0x7531), __byte_perm(answers[2], answers[3], 0x7531)) >> 7;
    u32 bits = 0;
#pragma unroll
    for (u32 i = 0; i < WORDS / E::PARTS; i++) bits |= u32((answers[i * E::PARTS] & answers[(i + 1) * E::PARTS - 1]) >> (LANE_BITS - 1)) << i;
    return bits;
  }

  __device__ u32 within(u128 elements) const {
    Vector<Word> x{elements};
    if constexpr (LANE_BITS == 8) {
      // Four lanes at once: a byte is in range if it has reached one end and not the other.
      u32 low = u8(test.low[0]) * 0x01010101u, end = u8(test.low[0] + test.span[0] + 1) * 0x01010101u;
      Word answers[WORDS];
#pragma unroll
      for (u32 i = 0; i < WORDS; i++) answers[i] = at_least(x.part[i], low) ^ at_least(x.part[i], end);
      return inverted(collect(answers) ^ (end <= low ? ~0u : 0));
    }
    // Each lane is compared at the top of a word, where what lies below it makes no difference.
    constexpr u32 PER_WORD = 8 * sizeof(Word) / LANE_BITS, BELOW = LANE_BITS * (PER_WORD - 1);
    u32 bits = 0;
#pragma unroll
    for (u32 i = 0; i < E::PER_VECTOR; i++) {
      bool passes = true;
#pragma unroll
      for (u32 part = 0; part < E::PARTS; part++) {
        Word lane = key(x.part[(i * E::PARTS + part) / PER_WORD]) << (BELOW - i % PER_WORD * LANE_BITS);
        passes &= lane - (Word(test.low[part]) << BELOW) <= ~(~Word(test.span[part]) << BELOW);
      }
      if (passes) bits |= 1 << i;
    }
    return inverted(bits);
  }

  __device__ u32 against(u128 elements, u128 others) const {
    Vector<Word> xs{elements}, ys{others};
    Word answers[WORDS];
    auto relation = [&](Word less, Word greater) {
      return (less & Word(test.less)) | (greater & Word(test.greater)) | (~(less | greater) & Word(test.equal));
    };
    if (LANE_BITS > 8 && test.comparing == FLOAT_PAIRS) {
#pragma unroll
      for (u32 i = 0; i < WORDS; i++) {
        Word x = xs.part[i], y = ys.part[i];
        if constexpr (LANE_BITS == 16) {
          Word past_infinity = ~TOPS - Word(test.infinity), differ = nonzero_size(x | y);
          Word unordered = ((x & ~TOPS) + past_infinity) | ((y & ~TOPS) + past_infinity);
          x = key(x) ^ TOPS, y = key(y) ^ TOPS;
          answers[i] = relation(~at_least(x, y) & differ, ~at_least(y, x) & differ) & ~unordered;
        } else {
          using Float = typename Either<LANE_BITS == 32, float, double>::Type;
          Float a = reinterpret_cast<Float&>(x), b = reinterpret_cast<Float&>(y);
          answers[i] = a < b ? test.less : a > b ? test.greater : a == b ? test.equal : 0;
        }
      }
    } else {
      Word sign = test.comparing == SIGNED_PAIRS ? TOPS : 0;
#pragma unroll
      for (u32 i = 0; i < WORDS; i++) {
        Word x = xs.part[i] ^ sign, y = ys.part[i] ^ sign;
        if (LANE_BITS == 8 && test.comparing == BOOL_PAIRS) x = (x | nonzero_size(x)) & TOPS, y = (y | nonzero_size(y)) & TOPS;
        if (LANE_BITS < 32) answers[i] = relation(~at_least(x, y), ~at_least(y, x));
        else answers[i] = x < y ? test.less : x > y ? test.greater : test.equal;
      }
    }
    return inverted(collect(answers));
  }
};

// One element of any alignment, as the first of a vector.
template <class E> __device__ u128 read_element(u64 address) {
  Vector<WordOf<typename E::Lane>> vector{};
#pragma unroll
  for (u32 part = 0; part < E::PARTS; part++) vector.part[part] = read<typename E::Lane>(address + part * sizeof(typename E::Lane));
  return vector.whole;
}
