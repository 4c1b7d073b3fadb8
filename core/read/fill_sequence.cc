#include <algorithm>
#include <vector>

#include "tensorwell/core/read/fill.h"

namespace tensorwell::internal {
namespace {

// Runs are sorted in batches of this many rows, so a window that goes backwards makes the cursor go
// back once a batch, not once a run.
constexpr size_t kBatchRows = size_t{1} << 14;

// What a chunk is taken to hold, when counting how often a backward window makes the cursor go
// back.
constexpr uint64_t kAssumedChunkScalars = uint64_t{1} << 14;

// Runs that go forwards through the tensor, wherever they go in the output.
struct Row {
  Runs runs;
  std::byte* out;
  ptrdiff_t out_stride;
};

Row Forwards(Runs runs, std::byte* out, size_t scalar_bytes) {
  const auto run_bytes = static_cast<ptrdiff_t>(runs.length * scalar_bytes);
  if (static_cast<int64_t>(runs.stride) >= 0) return {runs, out, run_bytes};
  runs.first += (runs.count - 1) * runs.stride;
  runs.stride = -runs.stride;
  return {runs, out + static_cast<ptrdiff_t>(runs.count - 1) * run_bytes, -run_bytes};
}

bool ReadRows(SequenceSource::Cursor& cursor, std::vector<Row>& rows,
              const Cancellation* cancellation) {
  std::ranges::sort(rows, {}, [](const Row& row) { return row.runs.first; });
  for (const auto& [runs, out, out_stride] : rows) {
    for (uint64_t i = 0; i < runs.count; ++i) {
      if (IsCancelled(cancellation) ||
          !cursor.Read(runs.first + i * runs.stride, runs.length,
                       out + static_cast<ptrdiff_t>(i) * out_stride, cancellation)) {
        return false;
      }
    }
  }
  rows.clear();
  return true;
}

}  // namespace

bool FillFromSequence(SequenceSource::Cursor& cursor, const FillOrder& order) {
  std::vector<Row> rows;
  std::byte* out = order.out;
  const auto add = [&](const Runs& runs) {
    rows.push_back(Forwards(runs, out, order.scalar_bytes));
    out += runs.count * runs.length * order.scalar_bytes;
    return rows.size() < kBatchRows || ReadRows(cursor, rows, order.cancellation);
  };
  return order.layout.ForEach(order.first, order.count, add) &&
         ReadRows(cursor, rows, order.cancellation);
}

absl::uint128 WorkOf(const SequenceSource& source, const Layout& layout, uint64_t first,
                     uint64_t count) {
  if (count == 0) return 0;
  const Layout::Bounds bounds = layout.BoundsOf(first, count);
  const uint64_t runs = (first + count - 1) / layout.run_length() - first / layout.run_length() + 1;
  const uint64_t rewinds = layout.ascending() ? 0 : std::min(runs, count / kAssumedChunkScalars);
  return source.Work({.lowest = bounds.lowest,
                      .end = bounds.end,
                      .scalars = count,
                      .runs = runs,
                      .rewinds = rewinds});
}

}  // namespace tensorwell::internal
