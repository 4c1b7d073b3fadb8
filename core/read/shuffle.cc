#include "tensorwell/core/shuffle.h"

#include <cstring>
#include <functional>
#include <utility>

#include "tensorwell/core/generator.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

enum class Direction { kForward, kBackward };

// A size known when compiling makes each copy one move, where a call would take most of the time.
template <size_t kRowBytes = 0>
void CopyRows(const std::byte* in, std::span<const int64_t> indices, size_t row_bytes,
              Direction direction, std::byte* out) {
  const size_t size = kRowBytes != 0 ? kRowBytes : row_bytes;
  const bool forward = direction == Direction::kForward;
  for (size_t i = 0; i < indices.size(); ++i) {
    const auto other = static_cast<size_t>(indices[i]);
    std::memcpy(out + (forward ? i : other) * size, in + (forward ? other : i) * size, size);
  }
}

absl::Status PermuteRows(std::span<const std::byte> in, uint64_t row_count,
                         std::span<const int64_t> indices, Direction direction,
                         std::span<std::byte> out) {
  TW_RETURN_IF_ERROR(CheckPermutation(indices, row_count));
  if (out.size() != in.size()) {
    return Invalid("out has %d bytes, but the input has %d; make them equal", out.size(),
                   in.size());
  }
  if (in.empty()) return absl::OkStatus();
  if (row_count == 0 || in.size() % row_count != 0) {
    return Invalid("row_count is %d, which does not divide the input's %d bytes", row_count,
                   in.size());
  }
  const std::less<const std::byte*> before;
  if (before(in.data(), out.data() + out.size()) && before(out.data(), in.data() + in.size())) {
    return Invalid("out overlaps the input; give a separate buffer");
  }
  const size_t row_bytes = in.size() / row_count;
  const auto copy = row_bytes == 4 ? CopyRows<4> : row_bytes == 8 ? CopyRows<8> : CopyRows<>;
  copy(in.data(), indices, row_bytes, direction, out.data());
  return absl::OkStatus();
}

absl::StatusOr<Tensor> PermuteTensor(const Tensor& tensor, std::span<const int64_t> indices,
                                     Direction direction) {
  TW_ASSIGN_OR_RETURN(const uint64_t row_count, CountRows(tensor.shape()));
  TW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(tensor.dtype(), tensor.shape()));
  TW_RETURN_IF_ERROR(PermuteRows(tensor.bytes(), row_count, indices, direction, result.bytes()));
  return result;
}

}  // namespace

absl::StatusOr<Shuffled> Shuffle(const Tensor& tensor, const ShuffleKey& key) {
  TW_ASSIGN_OR_RETURN(const uint64_t row_count, CountRows(tensor.shape()));
  TW_ASSIGN_OR_RETURN(std::vector<int64_t> indices, ShuffleIndices(row_count, key));
  TW_ASSIGN_OR_RETURN(Tensor result, PermuteTensor(tensor, indices, Direction::kForward));
  return Shuffled{std::move(result), std::move(indices)};
}

absl::StatusOr<Tensor> Unshuffle(const Tensor& tensor, std::span<const int64_t> indices) {
  return PermuteTensor(tensor, indices, Direction::kBackward);
}

absl::StatusOr<uint64_t> CountRows(std::span<const int64_t> shape) {
  if (shape.empty()) return Invalid("shape is [], and a scalar has no rows; give it an axis");
  return CountElements(shape.first(1));
}

absl::StatusOr<std::vector<int64_t>> ShuffleIndices(uint64_t row_count, const ShuffleKey& key,
                                                    const ReadOptions& options) {
  const Spec spec = {.dtype = key.profile ? DType::kInt32 : DType::kInt64,
                     .shape = {static_cast<int64_t>(row_count)},
                     .distribution = Distribution{"permutation"},
                     .seed = key.seed,
                     .stream = key.stream,
                     .name = key.name,
                     .counter_offset = key.counter_offset,
                     .engine = key.engine,
                     .profile = key.profile};
  if (key.profile) {
    TW_ASSIGN_OR_RETURN(const Tensor tensor, Generate(spec, {}, options));
    TW_ASSIGN_OR_RETURN(const std::span<const int32_t> narrow, tensor.View<int32_t>());
    return std::vector<int64_t>(narrow.begin(), narrow.end());
  }
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(spec));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open());
  TW_RETURN_IF_ERROR(Annotate(CheckFitsInMemory(reader.byte_size()), "indices"));
  std::vector<int64_t> indices(row_count);
  TW_RETURN_IF_ERROR(
      FillInParallel(reader, 0, std::as_writable_bytes(std::span(indices)), options));
  return indices;
}

absl::Status CheckPermutation(std::span<const int64_t> indices, uint64_t row_count) {
  if (indices.size() != row_count) {
    return Invalid("indices has %d elements, but there are %d rows; give one for each row",
                   indices.size(), row_count);
  }
  std::vector<bool> seen(row_count);
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices[i];
    const bool outside = index < 0 || std::cmp_greater_equal(index, row_count);
    if (outside || seen[index]) {
      return Invalid("indices[%d] is %d%s; give a permutation, with each of 0 to %d once", i, index,
                     outside ? ", which is not a row" : " again", row_count - 1);
    }
    seen[index] = true;
  }
  return absl::OkStatus();
}

absl::Status ShuffleRows(std::span<const std::byte> in, uint64_t row_count,
                         std::span<const int64_t> indices, std::span<std::byte> out) {
  return PermuteRows(in, row_count, indices, Direction::kForward, out);
}

absl::Status UnshuffleRows(std::span<const std::byte> in, uint64_t row_count,
                           std::span<const int64_t> indices, std::span<std::byte> out) {
  return PermuteRows(in, row_count, indices, Direction::kBackward, out);
}

}  // namespace tensorwell
