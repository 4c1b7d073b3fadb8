#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <stdexcept>
#include <vector>

namespace tensorwell::test {

inline void MustCuda(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

template <class T>
class GpuMemory {
 public:
  explicit GpuMemory(size_t count) : count_(count) { MustCuda(cudaMalloc(&data_, bytes())); }
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory() { cudaFree(data_); }

  T* data() const { return static_cast<T*>(data_); }
  size_t bytes() const { return count_ * sizeof(T); }

  // Waits for every stream, and throws if a launch has failed.
  std::vector<T> Read() const {
    MustCuda(cudaGetLastError());
    MustCuda(cudaDeviceSynchronize());
    std::vector<T> values(count_);
    MustCuda(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  size_t count_;
  void* data_ = nullptr;
};

}  // namespace tensorwell::test
