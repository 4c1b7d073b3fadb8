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
      const uint64_t end = std::min(piece.column + piece.count, row * parts_);
      const size_t mirrored = std::max(end, piece.column) - piece.column;
      upper.Set(piece.at + mirrored, piece.count - mirrored);
      upper_count += piece.count - mirrored;
      for (uint64_t column = piece.column; column < end; ++column) {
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

 private:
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
