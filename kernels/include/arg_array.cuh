// The kernel's side of backend-api's `ArgArray<T, D, N>`. Take it by value:
//
//   extern "C" __global__ void sum(ArgArray<const float*> rows, float* out)
//
// T must have the size and alignment of the Rust type. It needs no other header.
#pragma once

template <class T, unsigned N = 8> class ArgArray {
 public:
  __device__ unsigned long long size() const { return size_; }

  __device__ T operator[](unsigned long long index) const {
    if (size_ <= N) return inline_[index];
    return spilled_[index];
  }

 private:
  unsigned long long size_;
  const T* spilled_;
  T inline_[N];
};
