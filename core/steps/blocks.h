#pragma once

#include <algorithm>
#include <cstdint>

#include "tensorwell/core/kernel/tile_walk.h"
#include "tensorwell/core/steps/quantization.h"

namespace tensorwell::internal {

// Consecutive scalars within one block.
struct BlockPiece {
  size_t at;
  size_t count;
  uint64_t block;
  bool whole;
};

// How a quantisation cuts its source. Blocks are numbered as their scales are.
class Blocks {
 public:
  Blocks(const Quantization& quantization, const Shape& shape)
      : columns_(std::max<uint64_t>(static_cast<uint64_t>(shape.back()), 1)),
        rows_(quantization.square ? std::max<uint64_t>(static_cast<uint64_t>(shape.end()[-2]), 1)
                                  : 1),
        width_(quantization.group == 0 ? columns_ : std::min(quantization.group, columns_)),
        height_(quantization.square ? std::min(quantization.group, rows_) : 1),
        across_((columns_ - 1) / width_ + 1),
        down_((rows_ - 1) / height_ + 1),
        scalar_count_(*CountElements(shape)) {}

  uint64_t scalar_count() const { return scalar_count_; }
  uint64_t count() const { return scalar_count_ / columns_ / rows_ * down_ * across_; }
  uint64_t width() const { return width_; }
  uint64_t height() const { return height_; }
  uint64_t across() const { return across_; }

  // Calls `visit(piece)` for scalars [first, first + count), which start at `at`.
  template <class Visit>
  void Cut(size_t at, uint64_t first, size_t count, const Visit& visit) const {
    CutIntoRows(at, first, count, columns_, [&](const RowPiece& row) {
      const uint64_t band =
          height_ == 1 ? row.row : row.row / rows_ * down_ + row.row % rows_ / height_;
      CutIntoRows(row.at, row.column, row.count, width_, [&](const RowPiece& piece) {
        const bool spans = piece.count == width_ || piece.row * width_ + piece.count == columns_;
        visit(BlockPiece{piece.at, piece.count, band * across_ + piece.row, spans && height_ == 1});
      });
    });
  }

  // Calls `visit(first scalar, count)` for runs that make up blocks [first, first + count), until
  // it returns false.
  template <class Visit>
  void ForEachRunOf(uint64_t first, uint64_t count, const Visit& visit) const {
    if (height_ == 1) {
      visit(Start(first), Start(first + count) - Start(first));
      return;
    }
    CutIntoRows(0, first, count, across_, [&](const RowPiece& band) {
      const uint64_t top = band.row % down_ * height_;
      const uint64_t left = band.column * width_;
      const uint64_t length = std::min(band.count * width_, columns_ - left);
      for (uint64_t row = top; row < std::min(top + height_, rows_); ++row) {
        if (!visit((band.row / down_ * rows_ + row) * columns_ + left, length)) return;
      }
    });
  }

 private:
  // Of a block one row high.
  uint64_t Start(uint64_t block) const {
    return block / across_ * columns_ + block % across_ * width_;
  }

  uint64_t columns_;  // Of each matrix, which is one row unless blocks are higher.
  uint64_t rows_;
  uint64_t width_;  // Of a whole block.
  uint64_t height_;
  uint64_t across_;  // Blocks in a matrix.
  uint64_t down_;
  uint64_t scalar_count_;
};

}  // namespace tensorwell::internal
