#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/dtypes/types.h"
#include "tensorwell/core/shape.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/window.h"

namespace tensorwell {

// The dtype whose elements are T. The 8-bit and 16-bit floats have no C++ type.
template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::kComplex64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return DType::kComplex128;
  } else {
    return internal::FindId<T>();
  }
}

// A row-major tensor in memory, which owns its bytes. Movable.
class Tensor {
 public:
  // The bytes are not initialised. RESOURCE_EXHAUSTED if they do not fit in memory.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t element_count() const { return byte_size_ / dtype_.size(); }

  // Aligned to 64 bytes.
  std::span<const std::byte> bytes() const { return {data_.get(), byte_size_}; }
  std::span<std::byte> bytes() { return {data_.get(), byte_size_}; }

  // The elements, if T is the dtype's own type. The view lives as long as the tensor.
  template <class T>
  absl::StatusOr<std::span<const T>> View() const& {
    if (absl::Status status = CheckDType(DTypeOf<T>()); !status.ok()) return status;
    return std::span(reinterpret_cast<const T*>(data_.get()), element_count());
  }
  template <class T>
  void View() const&& = delete;

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };

  Tensor() = default;
  absl::Status CheckDType(DType wanted) const;

  DType dtype_;
  Shape shape_;
  size_t byte_size_ = 0;
  std::unique_ptr<std::byte, Free> data_;
};

// Makes a tensor, or a window of it, in this process.
absl::StatusOr<Tensor> Generate(Spec spec, const Window& window = {},
                                const ReadOptions& options = {});
absl::StatusOr<Tensor> Generate(std::string_view recipe, const Window& window = {},
                                const ReadOptions& options = {});

}  // namespace tensorwell
