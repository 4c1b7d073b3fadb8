#include "tensorwell/server/block_plan.h"

#include <algorithm>
#include <vector>

#include "absl/numeric/int128.h"
#include "tensorwell/core/chunks.h"

namespace tensorwell::server {
namespace {

bool MayGoBack(const Window& resolved) {
  return std::ranges::any_of(
      resolved, [](const AxisSlice& s) { return (s.step < 0 || s.indices) && *s.count > 1; });
}

// Makes each block a whole number of chunks, and about `bytes` long if a chunk is shorter.
void GatherChunks(size_t bytes, Job& job) {
  const size_t chunks = bytes / (job.chunk_elements * job.element_bytes);
  job.block_elements = job.chunk_elements * std::max<size_t>(chunks, 1);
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

void PlanBlocks(const Reader& reader, uint64_t skipped, Job& job) {
  const uint64_t work = job.work;
  GatherChunks(kSmallBlockBytes, job);
  if (work <= kInlineWork && job.count * job.element_bytes <= kSmallBlockBytes) {
    job.lane = Lane::kInline;
  }
  if (work <= kBlockWork || job.count == 0) return;

  uint64_t start_work = 0;
  if (job.in_order) {
    if (!IsContiguous(reader)) {
      // Any block may meet a gap to pass over, or rewind the engine, so there should be few.
      GatherChunks(kDefaultChunkBytes, job);
      if (work > kHeavyWork) job.lane = Lane::kHeavy;
      return;
    }
    start_work = std::max(reader.cost({job.first, 1}).work, skipped) - skipped;
    if (start_work > kHeavyWork) job.lane = Lane::kHeavyStart;
  } else if (reader.cost({job.first, 1}).work > kHeavyWork) {
    // Any element may need a vast row or block around it.
    job.lane = Lane::kHeavy;
  }
  if (work > start_work) {
    const absl::uint128 affordable = absl::uint128(kBlockWork) * job.count / (work - start_work);
    job.block_elements =
        static_cast<size_t>(std::clamp<absl::uint128>(affordable, 1, job.block_elements));
  }
}

}  // namespace tensorwell::server
