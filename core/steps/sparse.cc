#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "tensorwell/core/distributions/line_permutation.h"
#include "tensorwell/core/steps/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/steps/sparse.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

constexpr uint64_t kGreatestListed = 16;

// A bit for each element of a tile, and room for a last pattern to spill into.
using KeptBits = std::array<uint64_t, kTileScalars / 64 + 1>;

// The numbers of `of` bits in which `keep` are set, in order. It visits no others (Gosper's
// method).
std::vector<uint32_t> ListPatterns(uint64_t keep, uint64_t of) {
  if (keep == 0) return {0};
  std::vector<uint32_t> patterns;
  for (uint32_t pattern = (1U << keep) - 1; pattern >> of == 0;) {
    patterns.push_back(pattern);
    const uint32_t carried = pattern + (pattern & -pattern);
    pattern = carried | (pattern ^ carried) >> 2 >> std::countr_zero(pattern);
  }
  return patterns;
}

// Chooses which elements to keep.
class Chooser {
 public:
  Chooser(StepContext& context, uint64_t keep, uint64_t of)
      : planes_(context.OwnPlanes()),
        keep_(keep),
        of_(of),
        count_(context.scalar_count()),
        parts_(context.dtype().scalar_count()),
        width_(static_cast<uint64_t>(context.shape().back())),
        blocks_per_row_((width_ + of - 1) / of) {
    context.UseWords(absl::uint128(count_ / width_) * blocks_per_row_ * of);
    if (of > kGreatestListed) {
      permutation_ = NewLinePermutation(*planes_, of, /*inverse=*/false);
    } else {
      patterns_ = ListPatterns(keep, of);
    }
  }

  LineWork work() const {
    constexpr uint64_t kWorkPerBlock = 20;
    if (permutation_) return LinePermutationWork(of_, /*inverse=*/false);
    return {.per_element = 2 + kWorkPerBlock / of_, .per_run = kWorkPerBlock};
  }
  uint64_t memory_bytes() const { return patterns_.capacity() * sizeof(uint32_t); }

  void Choose(const Tile& tile, KeptBits& kept) const {
    if (permutation_) return ByPermutation(tile, kept);
    if (of_ == kGroupScalars && parts_ == 1 && width_ % of_ == 0 && tile.groups == nullptr)
      return OfFour(tile, kept);
    ByPatterns(tile, kept);
  }

 private:
  // Calls `visit(at, block, column in the block, count)`, in elements.
  template <class Visit>
  void ForEachBlockPiece(const Tile& tile, const Visit& visit) const {
    const size_t shift = parts_ - 1;
    ForEachRowPiece(tile, count_, width_ * parts_, [&](const RowPiece& row) {
      CutIntoRows(row.at >> shift, row.column >> shift, row.count >> shift, of_,
                  [&](const RowPiece& piece) {
                    visit(piece.at, row.row * blocks_per_row_ + piece.row, piece.column,
                          piece.count);
                  });
    });
  }

  // For 2:4, where each group is a block. The patterns fit one word.
  void OfFour(const Tile& tile, KeptBits& kept) const {
    const Tag<uint32_t> d;
    uint32_t all = 0;
    for (size_t i = 0; i < patterns_.size(); ++i) all |= patterns_[i] << (4 * i);
    const size_t count = RoundUp(tile.count, 32);
    HWY_ALIGN uint32_t words[kTileGroups];
    ReadWords(*planes_, 0, tile.first, count, words);
    HWY_ALIGN std::byte patterns[kTileGroups];
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const auto index = MultiplyHigh(Load(words + i), static_cast<uint32_t>(patterns_.size()));
      StoreLowBytes<uint8_t>((hn::Set(d, all) >> hn::ShiftLeft<2>(index)) & hn::Set(d, 15),
                             patterns, i);
    }
    PackHalves(patterns, count, reinterpret_cast<std::byte*>(kept.data()));
  }

  void ByPatterns(const Tile& tile, KeptBits& kept) const {
    struct Piece {
      uint16_t at;
      uint8_t column;
      uint8_t count;
    };
    Piece pieces[kTileScalars];
    uint64_t blocks[kTileScalars];
    size_t count = 0;
    ForEachBlockPiece(tile, [&](size_t at, uint64_t block, uint64_t column, size_t length) {
      pieces[count] = {static_cast<uint16_t>(at), static_cast<uint8_t>(column),
                       static_cast<uint8_t>(length)};
      blocks[count++] = block;
    });
    uint32_t words[kTileScalars];
    GatherWords(*planes_, 0, blocks, count, words);
    for (size_t i = 0; i < count; ++i) {
      const Piece piece = pieces[i];
      const uint64_t bits =
          patterns_[words[i] * patterns_.size() >> 32] >> piece.column & ((1U << piece.count) - 1);
      kept[piece.at / 64] |= bits << (piece.at % 64);
      if (piece.at % 64 + piece.count > 64) kept[piece.at / 64 + 1] |= bits >> (64 - piece.at % 64);
    }
  }

  void ByPermutation(const Tile& tile, KeptBits& kept) const {
    uint64_t lines[kTileScalars];
    uint64_t indices[kTileScalars];
    uint16_t places[kTileScalars];
    size_t count = 0;
    ForEachBlockPiece(tile, [&](size_t at, uint64_t block, uint64_t column, size_t length) {
      for (size_t i = 0; i < length; ++i, ++count) {
        lines[count] = block;
        indices[count] = column + i;
        places[count] = static_cast<uint16_t>(at + i);
      }
    });
    permutation_->Apply(lines, indices, count);
    for (size_t i = 0; i < count; ++i)
      kept[places[i] / 64] |= uint64_t{indices[i] < keep_} << (places[i] % 64);
  }

  std::unique_ptr<const Planes> planes_;
  uint64_t keep_;
  uint64_t of_;
  uint64_t count_;
  size_t parts_;
  uint64_t width_;
  uint64_t blocks_per_row_;
  std::vector<uint32_t> patterns_;                      // Up to kGreatestListed.
  std::unique_ptr<const LinePermutation> permutation_;  // Above it.
};

template <class T>
class Sparse final : public StepSource {
 public:
  Sparse(SharedSource before, Chooser chooser, bool complex)
      : StepSource(std::move(before), chooser.work().per_element, chooser.work().per_run),
        chooser_(std::move(chooser)),
        complex_(complex) {}

  uint64_t memory_bytes() const override {
    return StepSource::memory_bytes() + chooser_.memory_bytes();
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    before().Sample(tile, out);
    KeptBits kept = {};
    chooser_.Choose(tile, kept);
    T* const scalars = reinterpret_cast<T*>(out);
    const size_t count = PaddedScalars(tile);
    if (complex_) {
      for (size_t i = 0; i < count; ++i)
        scalars[i] = (kept[i / 128] >> (i / 2 % 64) & 1) != 0 ? scalars[i] : T{0};
      return;
    }
    const hn::CappedTag<T, kGroupPadding * kGroupScalars> d;
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const uint64_t bits = kept[i / 64] >> (i % 64);
      const auto mask = hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(&bits));
      hn::StoreU(hn::IfThenElseZero(mask, hn::LoadU(d, scalars + i)), d, scalars + i);
    }
  }

 private:
  Chooser chooser_;
  bool complex_;
};

StepOr MakeSparse(StepContext& context) {
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  TW_ASSIGN_OR_RETURN(const absl::int128 of, context.arguments().Integer("of", 1, INT64_MAX));
  if (of > context.shape().back()) {
    return context.arguments().Refuse(
        "of", of, FormatText("a row has only %d elements; use no more", context.shape().back()));
  }
  TW_ASSIGN_OR_RETURN(const absl::int128 keep, context.arguments().Integer("keep", 0, of));
  return ForScalarBits<Sparse>(context,
                               Chooser(context, absl::Int128Low64(keep), absl::Int128Low64(of)),
                               context.dtype().is_complex());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeSparse);

constexpr Parameter kSparseParameters[] = {{"keep", Parameter::kExact}, {"of", Parameter::kExact}};

extern constexpr StepRow kSparseStep = {
    .name = "sparse",
    .parameters = kSparseParameters,
    .summary = "Keeps `keep` random elements of every `of` along the last axis.",
    .make = [](StepContext& context) { return HWY_DYNAMIC_DISPATCH(MakeSparse)(context); },
    .plane_group = 3,
    .magnitude = SameMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
#endif
