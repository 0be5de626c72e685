// What every kernel uses. NVRTC has no standard headers.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using u128 = uint4;
using i32 = int;
using i64 = long long;

constexpr u32 THREADS = 256;
constexpr u32 WARPS = THREADS / 32;
constexpr u32 ALL_LANES = ~0u;

// From sm_90 on, a kernel may start before the one ahead of it on its stream has ended, so it waits
// here before it touches memory. The loader uncomments the instruction for such a card.
__device__ inline void await_predecessor() { asm volatile("// sm_90: griddepcontrol.wait;" ::: "memory"); }

// Declares a file's one entry point. `cargo xtask ptx` compiles the file once for each combination
// on its "variants:" line, and defines NAME. The kernel gets few enough registers for RESIDENT of
// its blocks to share a multiprocessor.
#define KERNEL(RESIDENT, ...)                                                                                      \
  __device__ __forceinline__ void run(const __VA_ARGS__& args);                                                    \
  extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) NAME(const __grid_constant__ __VA_ARGS__ args) { \
    await_predecessor();                                                                                           \
    run(args);                                                                                                     \
  }                                                                                                                \
  __device__ __forceinline__ void run(const __VA_ARGS__& args)

template <bool CHOICE, class A, class B> struct Either { using Type = A; };
template <class A, class B> struct Either<false, A, B> { using Type = B; };

// The type in which a thread holds values of type T: a register, or T itself if that is larger.
template <class T> using WordOf = typename Either<(sizeof(T) < 4), u32, T>::Type;

__device__ inline u32 lane() { return threadIdx.x % 32; }
__device__ inline u32 warp() { return threadIdx.x / 32; }

template <class T> __device__ T* at(u64 address) {
  T* pointer = reinterpret_cast<T*>(address);
  __builtin_assume(__isGlobal(reinterpret_cast<const void*>(address)));
  return pointer;
}

// Not `__ldg`, whose loads the compiler may move ahead of `await_predecessor`.
template <class T> __device__ T read(u64 address) { return __ldca(at<const T>(address)); }

// Starts to fetch the line at `address`.
__device__ inline void prefetch(u64 address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Writes a result, which this kernel will not need again.
template <class T> __device__ void write(u64 address, T value) { __stcs(at<T>(address), value); }

__device__ inline void write_index(u64 address, u64 value, u32 index_bytes) {
  if (index_bytes == 8) write(address, value);
  else write(address, u32(value));
}

// Sixteen bytes as an array.
template <class T> union Vector {
  static constexpr u32 LEN = 16 / sizeof(T);
  u128 whole;
  T part[LEN];
};

// The sum of `value` over this lane and those before it.
__device__ inline u32 warp_scan(u32 value) {
#pragma unroll
  for (u32 distance = 1; distance < 32; distance *= 2) {
    u32 earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() >= distance) value += earlier;
  }
  return value;
}

struct Sums {
  u32 before, total;
};

// Sums the last lane's `value` over the warps before this one, and over all. It has one barrier;
// `shared` may be used again after another.
__device__ inline Sums sum_over_warps(u32 value, u32 (&shared)[WARPS]) {
  if (lane() == 31) shared[warp()] = value;
  __syncthreads();
  Sums sums{};
#pragma unroll
  for (u32 other = 0; other < WARPS; other++) {
    if (other < warp()) sums.before += shared[other];
    sums.total += shared[other];
  }
  return sums;
}

// Lists `first` plus the place of each bit of `word`, up to `end`, and returns where that starts.
__device__ inline u16* list_backwards(u32 word, u32 first, u16* end) {
  if (word == ~0u) {
    // Clusters need no search. Each lane starts at a bit of its own, or all would meet in one bank.
    end -= 32;
#pragma unroll 4
    for (u32 i = 0; i < 32; i++) end[i ^ lane()] = first + (i ^ lane());
    return end;
  }
#pragma unroll 2
  while (word) {
    // The top bit takes one instruction to find.
    u32 top = 31 - __clz(word);
    *--end = first + top;
    word ^= 1u << top;
  }
  return end;
}
