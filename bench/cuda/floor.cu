// The fastest plain loops over memory, in blocks of 256 threads.

extern "C" __global__ void read_all(const uint4* vectors, unsigned long long len) {
  unsigned folded = 0;
#pragma unroll
  for (unsigned round = 0; round < 4; round++) {
    unsigned long long index = (blockIdx.x * 4ull + round) * 256 + threadIdx.x;
    uint4 vector = index < len ? vectors[index] : uint4{};
    folded |= vector.x & vector.y & vector.z & vector.w;
  }
  // The memory never holds this, but the compiler cannot know.
  if (folded == 0xfeedface) __trap();
}

extern "C" __global__ void write_all(uint4* vectors, unsigned long long len) {
  unsigned long long index = blockIdx.x * 256ull + threadIdx.x;
  unsigned low = index;
  if (index < len) vectors[index] = {low, 5 * low, 11 * low, 1};
}
