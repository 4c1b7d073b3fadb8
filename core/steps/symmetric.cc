#include <algorithm>

#include "tensorwell/core/steps/step.h"

namespace tensorwell::internal {
namespace {

template <class T>
class Symmetric final : public StepSource {
 public:
  Symmetric(SharedSource before, uint64_t side, size_t parts)
      : StepSource(std::move(before), 0), side_(side), parts_(parts) {}

  // Each mirrored scalar is a run of its own, for which a whole group is made.
  double Work(const Demand& demand) const override {
    return before().Work(
        {demand.scalars * (1 + kGroupScalars), demand.runs + demand.scalars, false});
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    if (IsCancelled(tile.cancellation)) return;  // Each such step multiplies a tile's time.
    uint64_t mirrors[kTileScalars];
    uint16_t places[kTileScalars];
    size_t count = 0;
    const uint64_t row_scalars = side_ * parts_;
    const uint64_t part_mask = parts_ - 1;
    TileMask upper;
    size_t upper_count = 0;
    ForEachWantedRowPiece(tile, row_scalars, [&](const RowPiece& piece) {
      const uint64_t row = piece.row % side_;
      const uint64_t top = (piece.row - row) * row_scalars + row * parts_;
      const size_t mirrored = CountLower(piece);
      upper.Set(piece.at + mirrored, piece.count - mirrored);
      upper_count += piece.count - mirrored;
      for (uint64_t column = piece.column; column < piece.column + mirrored; ++column) {
        mirrors[count] = top + (column & ~part_mask) * side_ + (column & part_mask);
        places[count++] = static_cast<uint16_t>(piece.at + (column - piece.column));
      }
    });
    Tile own = tile;
    own.wanted = upper.words.data();
    if (upper_count > 0) before().Sample(own, out);
    Gather<T>(before(), mirrors, count, tile.cancellation,
              [&](size_t i, T value) { reinterpret_cast<T*>(out)[places[i]] = value; });
  }

  // Makes the upper triangle's part of the run, and then mirrors a band of rows at a time. That
  // copies what the run already holds, and uses all four scalars of the groups that it must make.
  void SampleRun(uint64_t first_group, uint64_t groups, size_t group_bytes,
                 const Cancellation* cancellation, std::byte* out) const override {
    const Run run{first_group * kGroupScalars, (first_group + groups) * kGroupScalars, cancellation,
                  reinterpret_cast<T*>(out)};
    if (parts_ != 1 || (run.end - run.first) / 2 < side_) {
      return StepSource::SampleRun(first_group, groups, group_bytes, cancellation, out);
    }
    const uint64_t first_row = (run.first + side_ - 1) / side_;
    const uint64_t end_row = run.end / side_;
    SampleUpper(run);
    for (uint64_t row = first_row; row < end_row && !IsCancelled(cancellation);) {
      const uint64_t top = row - row % side_;
      const uint64_t end = std::min({row - row % kBandRows + kBandRows, top + side_, end_row});
      const Band band{run.At(row * side_), top, row - top, end - row};
      const uint64_t absent = first_row - std::min(first_row, top);
      MakeColumns(band, absent, cancellation);
      CopyColumns(band, absent, run);
      row = end;
    }
    // The rows that the run cuts.
    ReadRun(*this, run.first, first_row * side_ - run.first, cancellation, run.out);
    ReadRun(*this, end_row * side_, run.end - end_row * side_, cancellation,
            run.At(end_row * side_));
  }

 private:
  static constexpr uint64_t kBandRows = 16;

  // Scalars [first, end).
  struct Run {
    uint64_t first;
    uint64_t end;
    const Cancellation* cancellation;
    T* out;

    T* At(uint64_t scalar) const { return out + (scalar - first); }
  };

  // Whole rows of one matrix.
  struct Band {
    T* out;
    uint64_t top;  // The matrix's first row, among those of the whole tensor.
    uint64_t first_row;
    uint64_t rows;
  };

  // Leaves anything in the lower triangle.
  void SampleUpper(const Run& run) const {
    constexpr size_t kAlignment = kGroupPadding * kGroupScalars;
    const bool masks = before().needs_masks();
    for (uint64_t first = run.first; first < run.end && !IsCancelled(run.cancellation);) {
      const uint64_t row = first / side_ % side_, column = first % side_;
      if (column + kAlignment <= row) {
        first += (row - column) / kAlignment * kAlignment;
        continue;
      }
      // It stops at the row's end if there is much to skip after that.
      const uint64_t length =
          row >= 4 * kAlignment ? RoundUp(side_ - column, kAlignment) : kTileScalars;
      const size_t count = std::min<uint64_t>({length, kTileScalars, run.end - first});
      TileMask upper;
      if (masks) {
        CutIntoRows(0, first, count, side_, [&](const RowPiece& piece) {
          const size_t lower = CountLower(piece);
          upper.Set(piece.at + lower, piece.count - lower);
        });
      }
      before().Sample({count / kGroupScalars, first / kGroupScalars, nullptr, run.cancellation,
                       masks ? upper.words.data() : nullptr},
                      reinterpret_cast<std::byte*>(run.At(first)));
      first += count;
    }
  }

  // How many of the piece's scalars lie below the diagonal.
  size_t CountLower(const RowPiece& piece) const {
    const uint64_t diagonal = piece.row % side_ * parts_;
    return std::clamp<uint64_t>(diagonal, piece.column, piece.column + piece.count) - piece.column;
  }

  // Fills the band's first `columns`, whose mirrors are in rows that the run does not hold.
  void MakeColumns(const Band& band, uint64_t columns, const Cancellation* cancellation) const {
    alignas(64) uint64_t groups[kTileGroups];
    alignas(64) T mirrors[kTileScalars];
    uint16_t starts[kTileGroups];
    for (uint64_t done = 0; done < columns && !IsCancelled(cancellation);) {
      TileMask wanted;
      Tile tile{.groups = groups, .cancellation = cancellation};
      if (before().needs_masks()) tile.wanted = wanted.words.data();
      size_t count = 0;
      for (; done + count < columns && tile.count + kBandRows / kGroupScalars < kTileGroups;
           ++count) {
        const uint64_t first = (band.top + done + count) * side_ + band.first_row;
        starts[count] = static_cast<uint16_t>(tile.count * kGroupScalars + first % kGroupScalars);
        if (tile.wanted != nullptr) wanted.Set(starts[count], band.rows);
        for (uint64_t group = first / kGroupScalars; group * kGroupScalars < first + band.rows;) {
          groups[tile.count++] = group++;
        }
      }
      std::fill(groups + tile.count, groups + tile.padded_count(), groups[0]);
      before().Sample(tile, reinterpret_cast<std::byte*>(mirrors));
      for (uint64_t row = 0; row < band.rows; ++row) {
        T* const out = band.out + row * side_ + done;
        for (size_t i = 0; i < count; ++i) out[i] = mirrors[starts[i] + row];
      }
      done += count;
    }
  }

  // Fills the rest of the band's lower triangle, from column `first` on. It goes by squares that
  // are small enough to stay in the cache, even if their rows all fall in one of its sets.
  void CopyColumns(const Band& band, uint64_t first, const Run& run) const {
    constexpr uint64_t kColumns = 8;
    const uint64_t side = side_, end_row = band.first_row + band.rows;
    for (uint64_t column = first; column < end_row; column += kColumns) {
      const T* const mirrors = run.At((band.top + column) * side);
      for (uint64_t row = std::max(band.first_row, column); row < end_row; ++row) {
        T* const out = band.out + (row - band.first_row) * side + column;
        const uint64_t count = std::min(kColumns, row - column);
        for (uint64_t i = 0; i < count; ++i) out[i] = mirrors[i * side + row];
      }
    }
  }

  uint64_t side_;
  size_t parts_;
};

StepOr NewSymmetricStep(StepContext& context) {
  TW_RETURN_IF_ERROR(context.RequireAxes(2));
  const Shape& shape = context.shape();
  if (shape.back() != shape.end()[-2]) {
    return Invalid("symmetric: the shape is %s; make its last two axes equal", FormatShape(shape));
  }
  return ForScalarBits<Symmetric>(context, static_cast<uint64_t>(shape.back()),
                                  context.dtype().scalar_count());
}

}  // namespace

extern constexpr StepRow kSymmetricStep = {
    .name = "symmetric",
    .parameters = {},
    .summary = "Mirrors their upper triangle into the lower.",
    .make = NewSymmetricStep,
    .plane_group = kDrawsNothing,
    .magnitude = SameMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
