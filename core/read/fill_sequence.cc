#include <algorithm>
#include <bit>
#include <cstring>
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

  std::byte* out_at(uint64_t i) const { return out + static_cast<ptrdiff_t>(i) * out_stride; }
};

Row Forwards(Runs runs, std::byte* out, size_t scalar_bytes) {
  const auto run_bytes = static_cast<ptrdiff_t>(runs.length * scalar_bytes);
  if (static_cast<int64_t>(runs.stride) >= 0) return {runs, out, run_bytes};
  runs.first += (runs.count - 1) * runs.stride;
  runs.stride = -runs.stride;
  return {runs, out + static_cast<ptrdiff_t>(runs.count - 1) * run_bytes, -run_bytes};
}

bool ReadRows(SequenceSource::Cursor& cursor, std::vector<Row>& rows, size_t scalar_bytes,
              const Cancellation* cancellation) {
  std::ranges::sort(rows, {}, [](const Row& row) { return row.runs.first; });
  const Row* previous = nullptr;
  for (const Row& row : rows) {
    // An index array may name a row twice, which is no reason to go back.
    const bool repeated = previous != nullptr && previous->runs == row.runs;
    for (uint64_t i = 0; i < row.runs.count; ++i) {
      if (repeated) {
        std::memcpy(row.out_at(i), previous->out_at(i), row.runs.length * scalar_bytes);
      } else if (IsCancelled(cancellation) ||
                 !cursor.Read(row.runs.start(i), row.runs.length, row.out_at(i), cancellation)) {
        return false;
      }
    }
    previous = &row;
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
    return rows.size() < kBatchRows ||
           ReadRows(cursor, rows, order.scalar_bytes, order.cancellation);
  };
  const auto add_each = [&](const Runs& runs) {
    if (runs.picks == nullptr) return add(runs);
    for (uint64_t i = 0; i < runs.count; ++i) {
      if (!add({.first = runs.start(i), .length = runs.length})) return false;
    }
    return true;
  };
  return order.layout.ForEach(order.first, order.count, add_each) &&
         ReadRows(cursor, rows, order.scalar_bytes, order.cancellation);
}

absl::uint128 WorkOf(const SequenceSource& source, const Layout& layout, uint64_t first,
                     uint64_t count) {
  if (count == 0) return 0;
  const Layout::Bounds bounds = layout.BoundsOf(first, count);
  const uint64_t runs = (first + count - 1) / layout.run_length() - first / layout.run_length() + 1;
  const uint64_t rewinds =
      layout.ascending() ? 0 : std::min(runs, count / kAssumedChunkScalars + layout.passes() - 1);
  return source.Work({.lowest = bounds.lowest,
                      .end = bounds.end,
                      .scalars = count,
                      .runs = runs,
                      .rewinds = rewinds});
}

uint64_t SequenceScratchBytes(const Layout& layout, uint64_t count) {
  // A vector that doubles holds both its sizes for a moment.
  const uint64_t rows = std::min<uint64_t>(count / layout.run_length() + 2, kBatchRows);
  return std::bit_ceil(rows) * sizeof(Row) * 3 / 2;
}

}  // namespace tensorwell::internal
