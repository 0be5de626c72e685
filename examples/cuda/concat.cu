// The `concat` example's own kernel. Row y of the grid copies part y.
#include "arg_array.cuh"

struct Part {
  const float* values;
  unsigned long long start, len;
};

extern "C" __global__ void concat(ArgArray<Part> parts, float* output) {
  const Part part = parts[blockIdx.y];
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < part.len; i += gridDim.x * blockDim.x) {
    output[part.start + i] = part.values[i];
  }
}
