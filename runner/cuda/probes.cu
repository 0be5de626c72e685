// Kernels that the CUDA tests launch as a user would.
#include "arg_array.cuh"

using u64 = unsigned long long;

// Follows `path` from a tuple's index table to a leaf, and copies its first element.
extern "C" __global__ void walk_to_leaf(const u64* root, ArgArray<u64> path, unsigned* output) {
  for (u64 i = 0; i < path.size(); i++) root = reinterpret_cast<const u64*>(root[path[i]]);
  *output = *reinterpret_cast<const unsigned*>(root);
}

// Keeps its stream busy.
extern "C" __global__ void linger(u64 nanoseconds) {
  auto now = [] {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (u64 start = now(); now() - start < nanoseconds;) __nanosleep(1000);
}

extern "C" __global__ void fault() { __trap(); }
