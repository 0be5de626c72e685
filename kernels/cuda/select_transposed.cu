// Fills the slots with the bits of a transposed input, for `select_seal` to finish.
//
// Each thread makes one word of bits, and a warp's words are those of neighbouring rows, so its
// loads are neighbours in memory. A word belongs to the row in which it starts.
// variants: ELEMENT=b8,b16,b32,b64,c64,c128
#include "strided.cuh"

KERNEL(6, SelectStrided<u32>) {
  constexpr u32 IN_FLIGHT = 2, N = ELEMENT::PER_VECTOR;
  const Scratch& scratch = args.counting.scratch;
  u32 matrix = blockIdx.x;
  u32 row = args.down.take(matrix) * 32 + lane();
  u32 word_in_row = args.across.take(matrix) * WARPS + warp();
  u32 row_start = (matrix * args.rows + row) * args.row_len, word = (row_start + 31) / 32 + word_in_row;
  if (row >= args.rows || 32 * word >= row_start + args.row_len) return;
  u32 bits = 0;
#pragma unroll 1
  for (u32 bit = 0; bit < 32; bit += IN_FLIGHT * N) {
    u32 answers[IN_FLIGHT];
    test_strided<ELEMENT>(args, 32 * word + bit, N, scratch.len, answers);
#pragma unroll
    for (u32 i = 0; i < IN_FLIGHT; i++) bits |= answers[i] << (bit + i * N);
  }
  at<u32>(scratch.slots)[word] = bits;
}
