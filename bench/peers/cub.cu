// TensorFlow's Where algorithm on CUB: count, allocate, select the flat indices, expand them.
// Usage: cub TABLE SECONDS
#include <cub/cub.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/permutation_iterator.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

using i64 = long long;
using u64 = unsigned long long;
constexpr int MAX_RANK = 8;

struct Shape {
  int rank, sizes[MAX_RANK];
};

struct IsHit {
  template <class T> __host__ __device__ int operator()(T value) const { return value != 0; }
};

struct Times {
  i64 factor;
  __host__ __device__ i64 operator()(i64 row) const { return row * factor; }
};

template <class T> __global__ void make_mask(T* mask, int len, double density, int run) {
  i64 index = blockIdx.x * 256ll + threadIdx.x;
  u64 bits = index / run ^ 0x5eed;  // the hash of input.rs
  for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
  if (index < len) mask[index] = (bits >> 32) < density * 0x1p32;
}

// Each row starts with its flat index.
__global__ void expand(i64* rows, int count, Shape shape) {
  i64 row = blockIdx.x * 256ll + threadIdx.x;
  if (row >= count) return;
  int flat = rows[row * shape.rank];
  for (int axis = shape.rank - 1; axis >= 0; flat /= shape.sizes[axis--]) rows[row * shape.rank + axis] = flat % shape.sizes[axis];
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::cerr << "cub: " << cudaGetErrorString(status) << '\n';
  std::exit(1);
}

template <class T> double time_where(Shape shape, int len, double density, int run, double seconds) {
  T* mask;
  int *device_count, *count;
  void* scratch;
  size_t scratch_bytes = 64 << 20;
  check(cudaMalloc(&mask, len * sizeof(T)));
  check(cudaMalloc(&device_count, sizeof(int)));
  check(cudaMalloc(&scratch, scratch_bytes));
  check(cudaMallocHost(&count, sizeof(int)));
  make_mask<<<len / 256 + 1, 256>>>(mask, len, density, run);
  auto flags = thrust::make_transform_iterator(mask, IsHit{});
  auto row_starts = thrust::make_transform_iterator(thrust::counting_iterator<i64>(0), Times{shape.rank});

  std::vector<double> times;
  for (double total = 0; times.size() < 4 || (times.size() < 1000 && total < seconds); total += times.back()) {
    auto start = std::chrono::steady_clock::now();
    check(cub::DeviceReduce::Sum(scratch, scratch_bytes, flags, device_count, len));
    check(cudaMemcpy(count, device_count, sizeof(int), cudaMemcpyDeviceToHost));
    i64* rows;
    check(cudaMallocAsync(&rows, sizeof(i64) * (1 + i64(*count) * shape.rank), 0));
    auto output = thrust::make_permutation_iterator(rows, row_starts);
    check(cub::DeviceSelect::Flagged(scratch, scratch_bytes, thrust::counting_iterator<int>(0), flags, output, device_count, len));
    if (shape.rank > 1) expand<<<*count / 256 + 1, 256>>>(rows, *count, shape);
    check(cudaStreamSynchronize(0));
    check(cudaFreeAsync(rows, 0));
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  for (void* block : {(void*)mask, (void*)device_count, scratch}) check(cudaFree(block));
  check(cudaFreeHost(count));
  std::sort(times.begin() + 1, times.end());
  return times[(times.size() + 1) / 2] * 1e6;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

int main(int, char** arguments) {
  cudaMemPool_t pool;
  u64 keep_all = ~0ull;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  std::ifstream table(arguments[1]);
  for (std::string line; std::getline(table, line);) {
    auto cells = split(line, '\t');
    if (cells[0] != "where") continue;
    auto sizes = split(cells[3], 'x');
    int bits = cells[2] == "bool" ? 8 : std::stoi(cells[2].substr(cells[2].find_first_of("0123456789")));
    Shape shape{};
    i64 len = 1;
    for (auto& size : sizes) len *= std::stoll(size);
    // These are the limits of TensorFlow's own kernel.
    if (sizes.size() > MAX_RANK || len > INT_MAX - 256 || bits > 64) continue;
    for (auto& size : sizes) shape.sizes[shape.rank++] = std::stoi(size);
    auto time = bits == 8 ? time_where<unsigned char> : bits == 16 ? time_where<short> : bits == 32 ? time_where<int> : time_where<i64>;
    int run = cells[5].empty() ? 1 : std::max(std::stoi(cells[5]), 1);
    std::cout << "where\t" << cells[1] << "\tcub=" << time(shape, len, std::stod(cells[4]), run, std::stod(arguments[2])) << std::endl;
  }
}
