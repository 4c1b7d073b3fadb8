#include "tensorwell/client/cli/read_ahead.h"

#include <array>

#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

constexpr uint64_t kMaxSmallBytes = uint64_t{4} << 20;
constexpr uint64_t kMaxBytesAhead = uint64_t{32} << 20;

bool IsSmall(const Generator& generator) {
  return generator.element_count() <= kMaxSmallBytes / generator.spec().dtype.size();
}

}  // namespace

absl::Status ReadAhead::Visit(size_t index, std::string_view name, const ChunkVisitor& visitor,
                              const CallOptions& options) {
  if (!is_remote_ || !IsSmall(*generators_[index])) {
    const auto visit = [&](size_t /*index*/, uint64_t byte_offset,
                           std::span<const std::byte> data) { return visitor(byte_offset, data); };
    CallOptions part = options;
    part.timeout_start = start_;
    return internal::NamingTensor(
        name, client_.VisitAll(std::array{TensorRange{generators_[index]}}, visit, part));
  }
  if (!ready_.contains(index)) TW_RETURN_IF_ERROR(Refill(index, name, options.cancellation));
  const std::vector<std::byte>& bytes = ready_.at(index);
  if (!bytes.empty()) TW_RETURN_IF_ERROR(visitor(0, bytes));
  if (options.progress) options.progress(bytes.size());
  return absl::OkStatus();
}

absl::Status ReadAhead::Refill(size_t first, std::string_view name,
                               const Cancellation* cancellation) {
  ready_.clear();
  std::vector<TensorRange> ranges;
  std::vector<std::vector<std::byte>*> buffers;
  uint64_t total = 0;
  for (size_t i = first; i < generators_.size() && total < kMaxBytesAhead; ++i) {
    const Generator* generator = generators_[i];
    if (generator == nullptr || !IsSmall(*generator)) continue;
    const uint64_t size = generator->element_count() * generator->spec().dtype.size();
    ranges.push_back({generator});
    buffers.emplace_back(&ready_[i])->reserve(size);
    total += size;
  }
  const auto keep = [&](size_t index, uint64_t /*byte_offset*/, std::span<const std::byte> data) {
    buffers[index]->insert(buffers[index]->end(), data.begin(), data.end());
    return absl::OkStatus();
  };
  const absl::Status status =
      client_.VisitAll(ranges, keep, {.cancellation = cancellation, .timeout_start = start_});
  if (!status.ok()) ready_.clear();
  // Of several tensors, the client says which failed.
  return ranges.size() == 1 ? internal::NamingTensor(name, status) : status;
}

}  // namespace tensorwell::cli
