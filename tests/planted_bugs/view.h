#pragma once

#include <cstdint>

// A view of up to three axes, with strides in elements. cpp.py has the same layout.
template <typename T>
struct View {
  T* data;
  int64_t shape[3];
  int64_t strides[3];

  T& operator()(int64_t i, int64_t j = 0, int64_t k = 0) const {
    return data[i * strides[0] + j * strides[1] + k * strides[2]];
  }
};
