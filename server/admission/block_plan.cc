#include "tensorwell/server/admission/block_plan.h"

#include <algorithm>
#include <vector>

#include "absl/numeric/int128.h"
#include "tensorwell/core/chunks.h"

namespace tensorwell::server {
namespace {

// Kernels work on whole vectors, so smaller blocks would waste much of what they make.
constexpr size_t kLeastBlockElements = 256;

bool MayGoBack(const Window& resolved) {
  return std::ranges::any_of(
      resolved, [](const AxisSlice& s) { return (s.step < 0 || s.indices) && *s.count > 1; });
}

}  // namespace

bool IsContiguous(const Reader& reader) {
  const Shape& shape = reader.generator().spec().shape;
  const auto flat_index = [&](uint64_t element) {
    const std::vector<int64_t> coordinates = TensorCoordinates(reader.window(), element);
    uint64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      index = index * shape[axis] + coordinates[axis];
    return index;
  };
  const uint64_t last = reader.element_count() - 1;
  return !MayGoBack(reader.window()) && flat_index(last) - flat_index(0) == last;
}

BlockPlan PlanBlocks(const Reader& reader, const Range& range, size_t chunk_bytes, uint64_t work,
                     uint64_t skipped) {
  const uint64_t count = *range.count;
  const size_t element_bytes = reader.dtype().size();
  BlockPlan plan{.chunk_elements = ElementsPerChunk(chunk_bytes, reader.dtype())};
  // Makes each block a whole number of chunks, and about `bytes` long if a chunk is shorter.
  const auto gather_chunks = [&](size_t bytes) {
    const size_t chunks = bytes / (plan.chunk_elements * element_bytes);
    plan.block_elements = plan.chunk_elements * std::max<size_t>(chunks, 1);
  };
  gather_chunks(kSmallBlockBytes);
  if (work <= kInlineWork && count * element_bytes <= kSmallBlockBytes) {
    plan.lane = Lane::kInline;
  }
  if (work <= kBlockWork || count == 0) return plan;

  const auto keep_whole = [&] {
    gather_chunks(kDefaultChunkBytes);
    if (work > kHeavyWork) plan.lane = Lane::kHeavy;
    return plan;
  };
  // Any block may have to pass over a gap or rewind the engine, so use few blocks.
  if (reader.sequential() && !IsContiguous(reader)) return keep_whole();

  // A sequential reader finds its start once, and any other for each block.
  const uint64_t start_work = reader.sequential() ? reader.cost({range.first, 1}).work : 0;
  const uint64_t start_left = std::max(start_work, skipped) - skipped;
  const absl::uint128 affordable =
      absl::uint128(kBlockWork) * count / (std::max(work, start_left + 1) - start_left);
  const auto elements = static_cast<size_t>(std::min<absl::uint128>(
      std::max<absl::uint128>(affordable, kLeastBlockElements), plan.block_elements));

  // That assumes that the work is spread evenly, but every block may have to repeat much of it.
  const uint64_t with_start = reader.cost({range.first, elements}).work;
  const bool is_long = with_start > start_work && with_start - start_work > kHeavyWork;
  if (is_long && reader.sequential()) return keep_whole();
  plan.block_elements = elements;
  if (is_long) {
    plan.lane = Lane::kHeavy;
  } else if (start_left > kHeavyWork) {
    plan.lane = Lane::kHeavyStart;
  }
  return plan;
}

}  // namespace tensorwell::server
