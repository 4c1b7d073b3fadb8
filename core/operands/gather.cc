#include <algorithm>
#include <utility>

#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/operands/lookup.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// The input is taken as [outer, size, inner] scalars, and the result as [outer, indices, inner].
// A slab is `inner` scalars that share an index.
class Taking final : public TileSource {
 public:
  Taking(const Input& input, const Input& indices, size_t axis)
      : axis_(axis),
        size_(input.shape[axis]),
        inner_(input.scalar_count(axis + 1)),
        index_count_(indices.scalar_count()),
        values_(input, /*rereads=*/true, inner_),
        indices_(indices, /*rereads=*/input.scalar_count() != input.scalar_count(axis),
                 index_count_) {}

  double Work(const Demand& demand) const override {
    const double slabs =
        std::min(demand.scalars, demand.runs + demand.scalars / static_cast<double>(inner_));
    const double passes =
        demand.runs + slabs / static_cast<double>(index_count_) + demand.scalars / kTileScalars;
    return values_.Work(demand.scalars, slabs, inner_, false) + 4 * slabs +
           indices_.Work(slabs, std::min(slabs, passes), index_count_,
                         demand.in_order && !indices_.rereads());
  }

  uint64_t memory_bytes() const override {
    return SaturateWork(absl::uint128(values_.memory_bytes()) + indices_.memory_bytes());
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    ZeroUnwanted(tile, values_.input().scalar_bytes(), out);
    alignas(64) uint64_t slabs[kTileScalars];
    FindSlabs(tile, slabs);
    if (inner_ == 1 && tile.wanted == nullptr)
      return values_.Pick(slabs, tile.count * kGroupScalars, tile.cancellation, out);
    Copy(tile, slabs, out);
  }

 private:
  // Calls `visit(piece)` for the slabs that the tile touches, in rows of one for each index.
  template <class Visit>
  void ForEachSlabRun(const Tile& tile, const Visit& visit) const {
    size_t at = 0;
    ForEachWantedRun(tile, [&](size_t /*at*/, uint64_t first, size_t count) {
      const size_t slab_count = (first + count - 1) / inner_ - first / inner_ + 1;
      CutIntoRows(at, first / inner_, slab_count, index_count_, visit);
      at += slab_count;
    });
  }

  // Which of the input's slabs each of those is.
  [[gnu::noinline]] void FindSlabs(const Tile& tile, uint64_t* slabs) const {
    PieceReader reader(indices_, tile, reinterpret_cast<std::byte*>(slabs));
    ForEachSlabRun(tile,
                   [&](const RowPiece& piece) { reader.Add(piece.at, piece.column, piece.count); });
    reader.Finish();
    const auto size = static_cast<uint64_t>(size_);
    ForEachSlabRun(tile, [&](const RowPiece& piece) {
      const std::span<uint64_t> given(slabs + piece.at, piece.count);
      // A sign is set if an index is negative or too great, which needs no 64-bit comparison.
      uint64_t signs = 0;
      for (const uint64_t index : given) signs |= index | (size - 1 - index);
      for (size_t i = 0; signs > INT64_MAX && i < piece.count; ++i) {
        const auto index = static_cast<int64_t>(given[i]);
        if (index < -size_ || index >= size_)
          indices_.input().RefuseElement(piece.column + i, index, IndexRequirement(axis_, size_));
        given[i] += index < 0 ? size : 0;
      }
      if (piece.row == 0) return;
      for (uint64_t& index : given) index += piece.row * size;
    });
  }

  [[gnu::noinline]] void Copy(const Tile& tile, const uint64_t* slabs, std::byte* out) const {
    PieceReader reader(values_, tile, out);
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      if (inner_ == 1) {
        std::copy_n(slabs, count, reader.AddScattered(at, count));
        slabs += count;
        return;
      }
      CutIntoRows(at, first, count, inner_, [&](const RowPiece& piece) {
        reader.Add(piece.at, *slabs++ * inner_ + piece.column, piece.count);
      });
    });
    reader.Finish();
  }

  size_t axis_;
  int64_t size_;
  uint64_t inner_;
  uint64_t index_count_;
  Lookup values_;
  Lookup indices_;
};

}  // namespace

std::string IndexRequirement(size_t axis, int64_t size) {
  if (size == 0) return FormatText("axis %d of x is empty", axis);
  return FormatText("axis %d of x has size %d; use a whole number from %d to %d", axis, size, -size,
                    size - 1);
}

Input Taken(Input input, const Input& indices, size_t axis) {
  input.source = std::make_shared<Taking>(input, indices, axis);
  const auto place = input.shape.erase(input.shape.begin() + static_cast<ptrdiff_t>(axis));
  input.shape.insert(place, indices.shape.begin(), indices.shape.end());
  return input;
}

}  // namespace tensorwell::internal
