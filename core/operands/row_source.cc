#include "tensorwell/core/operands/row_source.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "tensorwell/core/base/huge_pages.h"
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
    // Rows [made_first, made_end) are here.
    alignas(64) std::byte made[kTileScalars * sizeof(uint64_t)];
    uint64_t made_first = 0;
    uint64_t made_end = 0;
    std::shared_ptr<const Row> kept;
    uint64_t kept_row = 0;
    struct Run {
      uint64_t first;
      uint16_t at;
      uint16_t count;
    };
    Run runs[kTileScalars];
    size_t run_count = 0;
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      runs[run_count++] = {first, static_cast<uint16_t>(at), static_cast<uint16_t>(count)};
    });
    for (size_t run = 0; run < run_count; ++run) {
      size_t at = runs[run].at;
      for (uint64_t first = runs[run].first, end = first + runs[run].count; first < end;) {
        const std::byte* from = nullptr;
        uint64_t stop = 0;
        if (first < made_first * length_ || first >= made_end * length_) {
          const uint64_t row = first / length_;
          const bool whole = first == row * length_ && end - first >= length_;
          if (is_cached() && (!whole || is_costly())) {
            if (kept == nullptr || kept_row != row) {
              kept.reset();
              kept = cache_.Get(row, tile.cancellation,
                                [&] { return MakeRow(row, tile.cancellation); });
              kept_row = row;
            }
            from = kept->get() + (first - row * length_) * bytes_;
            stop = (row + 1) * length_;
          } else {
            // The next runs' rows are made with these, as long as no row lies between.
            uint64_t reach = end;
            for (size_t next = run + 1;
                 !is_cached() && next < run_count && reach - first < kTileScalars; ++next) {
              if (runs[next].first < reach ||
                  runs[next].first / length_ > (reach - 1) / length_ + 1)
                break;
              reach = runs[next].first + runs[next].count;
            }
            const uint64_t needed =
                (is_cached() ? reach / length_ : (reach - 1) / length_ + 1) - row;
            made_first = row;
            made_end = row + std::min(needed, kTileScalars / length_);
            rule_.make(row, made_end - row, tile.cancellation, made);
          }
        }
        if (from == nullptr) {
          from = made + (first - made_first * length_) * bytes_;
          stop = made_end * length_;
        }
        const size_t taken = std::min(stop, end) - first;
        std::memcpy(out + at * bytes_, from, taken * bytes_);
        at += taken;
        first += taken;
      }
    }
  }

 private:
  using Row = std::unique_ptr<std::byte[]>;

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
