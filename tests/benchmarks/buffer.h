#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/tensor.h"

namespace tensorwell::benchmarks {

// Memory that is reused, so that no measurement pays for page faults.
class Buffer {
 public:
  absl::StatusOr<std::span<std::byte>> Take(size_t bytes) {
    if (!memory_ || memory_->bytes().size() < bytes) {
      TW_ASSIGN_OR_RETURN(memory_, Tensor::Allocate(DType::kUint8, {static_cast<int64_t>(bytes)}));
      std::ranges::fill(memory_->bytes(), std::byte{1});
    }
    return memory_->bytes().first(bytes);
  }

 private:
  std::optional<Tensor> memory_;
};

}  // namespace tensorwell::benchmarks
