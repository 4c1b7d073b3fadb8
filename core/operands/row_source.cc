#include "tensorwell/core/operands/row_source.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "tensorwell/core/base/os.h"
#include "tensorwell/core/operands/row_cache.h"

namespace tensorwell::internal {
namespace {

class RowSource final : public TileSource {
 public:
  explicit RowSource(RowRule rule)
      : rule_(std::move(rule)),
        length_(static_cast<uint64_t>(rule_.shape.back())),
        row_count_(length_ == 0 ? 0 : CountElements(rule_.shape).value_or(0) / length_),
        bytes_(rule_.dtype.size()),
        cache_(length_ <= kShortRow && !is_costly() ? 0 : row_count_,
               SaturateWork(absl::uint128(RoundUp(length_, 32)) * bytes_ + rule_.scratch_per_row)) {
  }

  double Work(const Demand& demand) const override {
    // A short row is made twice if it lies in two tiles, and perhaps once more in the next read.
    const double rows = is_cached() ? RowsToMake(demand, length_, row_count_, cache_.holds_all())
                                    : 1.25 * RowsToMake(demand, length_, row_count_, false);
    const Demand reads{rows * static_cast<double>(rule_.reads_per_row), std::min(rows, demand.runs),
                       demand.in_order};
    return demand.scalars + rows * rule_.work_per_row +
           (rule_.reads ? rule_.reads->Work(reads) : 0);
  }

  uint64_t memory_bytes() const override {
    return SaturateWork(absl::uint128(cache_.memory_bytes()) +
                        (length_ <= kTileScalars ? rule_.scratch_per_row : 0) +
                        (rule_.reads ? rule_.reads->memory_bytes() : 0));
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    ZeroUnwanted(tile, bytes_, out);
    Run runs[kTileScalars];
    size_t run_count = 0;
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      runs[run_count++] = {first, static_cast<uint16_t>(at), static_cast<uint16_t>(count)};
    });
    alignas(64) std::byte made[kTileScalars * sizeof(uint64_t)];
    Held held;
    for (size_t i = 0; i < run_count; ++i) {
      for (Run& run = runs[i]; run.count > 0;) {
        if (run.first < held.first || run.first >= held.end) {
          held = {};  // The cache may need its place.
          held = Find({runs + i, runs + run_count}, tile.cancellation, made);
        }
        const auto taken =
            static_cast<uint16_t>(std::min<uint64_t>(run.count, held.end - run.first));
        const std::byte* from = held.scalars + (run.first - held.first) * bytes_;
        if (taken == 1 && bytes_ == 4) {
          std::memcpy(out + run.at * bytes_, from, 4);  // One move, where the other is a call.
        } else {
          std::memcpy(out + run.at * bytes_, from, taken * bytes_);
        }
        run = {run.first + taken, static_cast<uint16_t>(run.at + taken),
               static_cast<uint16_t>(run.count - taken)};
      }
    }
  }

 private:
  using Row = std::unique_ptr<std::byte[]>;

  struct Run {
    uint64_t first;
    uint16_t at;
    uint16_t count;
  };

  // Scalars [first, end), which are whole rows.
  struct Held {
    uint64_t first = 0;
    uint64_t end = 0;
    const std::byte* scalars = nullptr;
    std::shared_ptr<const Row> cached = nullptr;
  };

  // The row in which the first run starts: from the cache, or else in `made` with those after it
  // that the runs need too.
  Held Find(std::span<const Run> runs, const Cancellation* cancellation, std::byte* made) const {
    const uint64_t row = runs[0].first / length_;
    const uint64_t first = row * length_;
    const bool whole = runs[0].first == first && runs[0].count >= length_;
    if (is_cached() && (!whole || is_costly() || cache_.holds_all())) {
      auto cached = cache_.Get(row, cancellation, [&] { return MakeRow(row, cancellation); });
      return {first, first + length_, cached->get(), cached};
    }
    const uint64_t limit = first + kTileScalars / length_ * length_;
    uint64_t end = first + (is_cached() ? runs[0].count / length_ * length_ : length_);
    for (size_t i = 0; !is_cached() && i < runs.size() && end < limit; ++i) {
      if (runs[i].first < first || runs[i].first >= end + length_) break;
      while (end < limit && end < runs[i].first + runs[i].count) end += length_;
    }
    rule_.make(row, (end - first) / length_, cancellation, made);
    return {first, end, made};
  }

  // Even a short row is worth keeping if it sums up a long one.
  bool is_costly() const { return rule_.reads_per_row > 64 * kTileScalars; }
  bool is_cached() const { return length_ > kShortRow || is_costly(); }

  Row MakeRow(uint64_t row, const Cancellation* cancellation) const {
    const size_t size = RoundUp(length_, 32) * bytes_;
    Row scalars = std::make_unique_for_overwrite<std::byte[]>(size);
    PreferHugePages({scalars.get(), size});
    rule_.make(row, 1, cancellation, scalars.get());
    return scalars;
  }

  RowRule rule_;
  uint64_t length_;
  uint64_t row_count_;
  size_t bytes_;
  RowCache cache_;
};

}  // namespace

Input MadeByRows(RowRule rule) {
  Input result{nullptr, rule.dtype, rule.shape};
  result.source = std::make_shared<RowSource>(std::move(rule));
  return result;
}

double RowsToMake(const Demand& demand, uint64_t length, uint64_t row_count, bool remembered) {
  const double rows =
      demand.runs + std::floor(demand.scalars / static_cast<double>(std::max<uint64_t>(length, 1)));
  return demand.in_order || remembered ? std::min(rows, static_cast<double>(row_count)) : rows;
}

}  // namespace tensorwell::internal
