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

// Makes each block a whole number of chunks, and about `bytes` long if a chunk is shorter.
void GatherChunks(size_t bytes, FillTask& task) {
  const size_t chunks = bytes / (task.chunk_elements * task.element_bytes);
  task.block_elements = task.chunk_elements * std::max<size_t>(chunks, 1);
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

void PlanBlocks(const Reader& reader, uint64_t skipped, FillTask& task) {
  const uint64_t work = task.work;
  GatherChunks(kSmallBlockBytes, task);
  if (work <= kInlineWork && task.count * task.element_bytes <= kSmallBlockBytes) {
    task.lane = Lane::kInline;
  }
  if (work <= kBlockWork || task.count == 0) return;

  const auto keep_whole = [&] {
    GatherChunks(kDefaultChunkBytes, task);
    if (work > kHeavyWork) task.lane = Lane::kHeavy;
  };
  // Any block may meet a gap to pass over, or rewind the engine, so there should be few.
  if (task.in_order && !IsContiguous(reader)) return keep_whole();

  // A sequential reader finds its start once, and any other for each block.
  const uint64_t start_work = task.in_order ? reader.cost({task.first, 1}).work : 0;
  const uint64_t start_left = std::max(start_work, skipped) - skipped;
  const absl::uint128 affordable =
      absl::uint128(kBlockWork) * task.count / (std::max(work, start_left + 1) - start_left);
  const auto elements = static_cast<size_t>(std::min<absl::uint128>(
      std::max<absl::uint128>(affordable, kLeastBlockElements), task.block_elements));

  // That took the work to be spread evenly, but every block may have to repeat much of it.
  const uint64_t with_start = reader.cost({task.first, elements}).work;
  const bool is_long = with_start > start_work && with_start - start_work > kHeavyWork;
  if (is_long && task.in_order) return keep_whole();
  task.block_elements = elements;
  if (is_long) {
    task.lane = Lane::kHeavy;
  } else if (start_left > kHeavyWork) {
    task.lane = Lane::kHeavyStart;
  }
}

}  // namespace tensorwell::server
