// Inputs whose scalars are those of others, in other places.

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/operands/lookup.h"

namespace tensorwell::internal {
namespace {

// Scalars that are far apart each cost a group. For a cheap source, that still takes less time
// than missing the CPU's cache in a large table.
bool IsWorthKeeping(const Input& input) {
  constexpr uint64_t kCachedScalars = uint64_t{1} << 18;
  constexpr double kWorkOfAMiss = 40;
  return input.scalar_count() <= kCachedScalars ||
         input.source->Work({kGroupScalars, 1}) > kWorkOfAMiss;
}

class View final : public TileSource {
 public:
  View(const Input& input, IndexMap map, std::shared_ptr<const void> owner)
      : map_(std::move(map)),
        owner_(std::move(owner)),
        consecutive_(map_.inner().stride == 1 && map_.inner().picks == nullptr),
        lookup_(input, map_.repeats() || (!map_.in_order() && IsWorthKeeping(input)),
                consecutive_ ? map_.inner().size : 1) {}

  double Work(const Demand& demand) const override {
    const uint64_t size = map_.inner().size;
    const bool in_order = demand.in_order && map_.in_order();
    const double pieces = demand.runs + demand.scalars / static_cast<double>(size);
    if (consecutive_) return lookup_.Work(demand.scalars, pieces, size, in_order);
    if (map_.inner().stride != 0) return lookup_.Work(demand.scalars, demand.scalars, 1, in_order);
    const double values = pieces + demand.scalars / kTileScalars;
    return (size < Lookup::kLongRun ? 6 : 1) * demand.scalars +
           lookup_.Work(values, values, Lookup::kLongRun, in_order);
  }

  uint64_t memory_bytes() const override { return lookup_.memory_bytes(); }

  void Sample(const Tile& tile, std::byte* out) const override {
    ZeroUnwanted(tile, lookup_.input().scalar_bytes(), out);
    const IndexMap::Axis inner = map_.inner();
    PieceReader reader(lookup_, tile, out);
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      if (std::min<uint64_t>(inner.size, count) < Lookup::kLongRun ||
          (!consecutive_ && inner.stride != 0))
        return map_.LoadRun(first, count, std::identity(), reader.AddScattered(at, count));
      map_.ForEachPiece(first, count, [&](size_t length, uint64_t base, uint64_t from) {
        if (consecutive_) {
          reader.Add(at, base + from, length);
        } else {
          Repeat(base, length, tile, out + at * lookup_.input().scalar_bytes());
        }
        at += length;
      });
    });
    reader.Finish();
  }

 private:
  void Repeat(uint64_t index, size_t count, const Tile& tile, std::byte* out) const {
    lookup_.Pick(&index, 1, tile.cancellation, out);
    WithUnsigned(lookup_.input().scalar_bytes(), [&]<class T>(T) {
      auto* scalars = reinterpret_cast<T*>(out);
      std::fill_n(scalars, count, T{scalars[0]});
    });
  }

  IndexMap map_;
  std::shared_ptr<const void> owner_;
  bool consecutive_;
  Lookup lookup_;
};

// A row of the result, from the axis on, is one of each input after another.
class Concatenation final : public TileSource {
 public:
  Concatenation(std::span<const Input> inputs, size_t axis) : bytes_(inputs[0].scalar_bytes()) {
    for (const Input& input : inputs) {
      if (input.scalar_count(axis) == 0) continue;
      lookups_.push_back(std::make_unique<Lookup>(input, /*rereads=*/false));
      starts_.push_back(starts_.back() + input.scalar_count(axis));
      row_count_ = input.scalar_count() / input.scalar_count(axis);
    }
  }

  // Any input may be the one that a short run falls in.
  double Work(const Demand& demand) const override {
    const double rows = demand.runs + demand.scalars / static_cast<double>(starts_.back());
    const double visited = demand.in_order ? std::min(rows, static_cast<double>(row_count_)) : rows;
    double work = 0;
    for (size_t i = 0; i < lookups_.size(); ++i) {
      const uint64_t width = starts_[i + 1] - starts_[i];
      const double scalars = std::min(demand.scalars, visited * static_cast<double>(width));
      work +=
          lookups_[i]->Work(scalars, std::min(rows, scalars), width, demand.in_order) + 4 * rows;
    }
    return work;
  }

  uint64_t memory_bytes() const override {
    absl::uint128 bytes = 0;
    for (const auto& lookup : lookups_) bytes += lookup->memory_bytes();
    return SaturateWork(bytes);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    ZeroUnwanted(tile, bytes_, out);
    uint64_t lowest = UINT64_MAX;
    uint64_t end = 0;
    ForEachWantedRun(tile, [&](size_t /*at*/, uint64_t first, size_t count) {
      const uint64_t column = first % starts_.back();
      lowest = std::min(lowest, column + count > starts_.back() ? 0 : column);
      end = std::max(end, column + count);
    });
    auto start = std::ranges::upper_bound(starts_, lowest) - 1;
    for (; start + 1 < starts_.end() && *start < end; ++start) {
      PieceReader reader(*lookups_[static_cast<size_t>(start - starts_.begin())], tile, out);
      const uint64_t left = start[0];
      const uint64_t right = start[1];
      ForEachWantedRowPiece(tile, starts_.back(), [&](const RowPiece& piece) {
        const uint64_t from = std::max(piece.column, left);
        const uint64_t to = std::min(piece.column + piece.count, right);
        if (from < to)
          reader.Add(piece.at + (from - piece.column), piece.row * (right - left) + (from - left),
                     to - from);
      });
      reader.Finish();
    }
  }

 private:
  size_t bytes_;
  uint64_t row_count_ = 0;
  std::vector<std::unique_ptr<Lookup>> lookups_;
  std::vector<uint64_t> starts_ = {0};  // Of each input in a row, and then the row's end.
};

}  // namespace

Input Viewed(const Input& input, IndexMap map, Shape shape, std::shared_ptr<const void> owner) {
  Input result{input.source, input.dtype, std::move(shape), input.label, input.name};
  if (!map.is_identity())
    result.source = std::make_shared<View>(input, std::move(map), std::move(owner));
  return result;
}

Input Concatenated(std::span<const Input> inputs, size_t axis) {
  Input result = inputs[0];
  for (const Input& input : inputs.subspan(1)) result.shape[axis] += input.shape[axis];
  if (result.shape != inputs[0].shape)
    result.source = std::make_shared<Concatenation>(inputs, axis);
  return result;
}

}  // namespace tensorwell::internal
