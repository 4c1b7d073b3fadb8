#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/tensor.h"

// Permutes a tensor's rows along its first axis, and puts them back:
//
//   Shuffle:    out[i] = in[indices[i]]
//   Unshuffle:  out[indices[i]] = in[i]      (its inverse, and so its backward pass)
namespace tensorwell {

// Picks a permutation. The fields are those of a Spec.
struct ShuffleKey {
  uint64_t seed = 0;
  uint64_t stream = 0;
  std::optional<std::string> name = {};
  uint64_t counter_offset = 0;
  std::optional<Engine> engine = {};
  std::optional<Profile> profile = {};  // For another library's permutation.
};

struct Shuffled {
  Tensor tensor;
  std::vector<int64_t> indices;
};

// Both take any dtype, and any rank but 0.
absl::StatusOr<Shuffled> Shuffle(const Tensor& tensor, const ShuffleKey& key);
absl::StatusOr<Tensor> Unshuffle(const Tensor& tensor, std::span<const int64_t> indices);

// The same steps, on the caller's memory.

// The size of the first axis. Refuses a scalar.
absl::StatusOr<uint64_t> CountRows(std::span<const int64_t> shape);

// The values of the tensor `int64[row_count] permutation` under `key`. With a profile it is int32,
// which every profile with a permutation has. RESOURCE_EXHAUSTED if they do not fit in memory.
absl::StatusOr<std::vector<int64_t>> ShuffleIndices(uint64_t row_count, const ShuffleKey& key,
                                                    const ReadOptions& options = {});

// Refuses indices that are not each of 0..row_count-1 once, naming the first at fault.
absl::Status CheckPermutation(std::span<const int64_t> indices, uint64_t row_count);

// `in` is `row_count` rows of equal size. `out` is as large, and must not overlap it. Both check
// the indices before they write anything.
absl::Status ShuffleRows(std::span<const std::byte> in, uint64_t row_count,
                         std::span<const int64_t> indices, std::span<std::byte> out);
absl::Status UnshuffleRows(std::span<const std::byte> in, uint64_t row_count,
                           std::span<const int64_t> indices, std::span<std::byte> out);

}  // namespace tensorwell
