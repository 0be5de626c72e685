// Telling the host a count, with no copy.
#pragma once
#include "common.cuh"

// A word of host memory, if `address` is not 0.
struct Notice {
  u64 address, tag;

  __device__ void send(u64 count) const {
    if (address) *at<volatile u64>(address) = tag | count;
  }
};
