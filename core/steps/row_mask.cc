#include <algorithm>
#include <cstring>
#include <string>
#include <variant>
#include <vector>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/steps/step.h"

// tril, triu and pad: each keeps one stretch of every row, and fills the rest.
namespace tensorwell::internal {
namespace {

// Elements [from, to) of a row.
struct Kept {
  uint64_t from;
  uint64_t to;
};

class RowMask : public StepSource {
 public:
  // `row_work` is that of finding what one row keeps.
  RowMask(StepContext& context, uint64_t fill, uint64_t row_work)
      : StepSource(context.TakeSource(),
                   1 + row_work / std::max<int64_t>(context.shape().back(), 1), row_work),
        count_(context.scalar_count()),
        parts_(context.dtype().scalar_count()),
        row_scalars_(static_cast<uint64_t>(context.shape().back()) * parts_),
        bytes_(context.scalar().size()),
        filled_tile_(kTileScalars * bytes_) {
    for (size_t at = 0; at < filled_tile_.size(); at += parts_ * bytes_)
      std::memcpy(&filled_tile_[at], &fill, bytes_);
  }

  uint64_t memory_bytes() const final { return StepSource::memory_bytes() + filled_tile_.size(); }

  void Sample(const Tile& tile, std::byte* out) const final {
    Gap storage[kTileScalars + 1];
    const std::span<const Gap> gaps(storage, FindGaps(tile, storage));
    // What lies in a wide gap need not be made.
    size_t next = 0;
    const auto sample_up_to = [&](size_t end) {
      const size_t groups = (end + kGroupScalars - 1) / kGroupScalars;
      if (groups > next)
        before().Sample(tile.Part(next, groups - next), out + next * kGroupScalars * bytes_);
    };
    for (const Gap gap : gaps) {
      if (gap.to - gap.from < kWideGap) continue;
      sample_up_to(gap.from);
      next = gap.to / kGroupScalars / kGroupPadding * kGroupPadding;
    }
    sample_up_to(tile.count * kGroupScalars);
    for (const Gap gap : gaps) {
      std::memcpy(out + gap.from * bytes_, &filled_tile_[gap.from * bytes_],
                  (gap.to - gap.from) * bytes_);
    }
  }

 private:
  static constexpr int kWideGap = 192;

  // Scalars of a tile to fill.
  struct Gap {
    uint16_t from;
    uint16_t to;
  };

  virtual void FindKept(std::span<const uint64_t> rows, Kept* kept) const = 0;

  // Returns how many there are. Not inlined, so that its arrays are gone while the source runs.
  [[gnu::noinline]] size_t FindGaps(const Tile& tile, Gap* gaps) const {
    RowPiece pieces[kTileScalars];
    uint64_t rows[kTileScalars];
    size_t piece_count = 0;
    ForEachRowPiece(tile, count_, row_scalars_, [&](const RowPiece& piece) {
      pieces[piece_count] = piece;
      rows[piece_count++] = piece.row;
    });
    Kept kept[kTileScalars];
    FindKept({rows, piece_count}, kept);

    size_t count = 0;
    const auto add = [&](size_t from, size_t to) {
      if (from == to) return;
      if (count == 0 || gaps[count - 1].to != from)
        gaps[count++].from = static_cast<uint16_t>(from);
      gaps[count - 1].to = static_cast<uint16_t>(to);
    };
    for (size_t i = 0; i < piece_count; ++i) {
      const RowPiece& piece = pieces[i];
      const auto place = [&](uint64_t element) {
        return piece.at + (std::clamp(element * parts_, piece.column, piece.column + piece.count) -
                           piece.column);
      };
      add(piece.at, place(kept[i].from));
      add(place(kept[i].to), piece.at + piece.count);
    }
    return count;
  }

  uint64_t count_;
  size_t parts_;
  uint64_t row_scalars_;
  size_t bytes_;
  std::vector<std::byte> filled_tile_;
};

class Triangle final : public RowMask {
 public:
  Triangle(StepContext& context, uint64_t fill, bool lower, absl::int128 diagonal)
      : RowMask(context, fill, 20),
        height_(static_cast<uint64_t>(context.shape().end()[-2])),
        width_(static_cast<uint64_t>(context.shape().back())),
        lower_(lower),
        edge_(diagonal + (lower ? 1 : 0)) {}

 private:
  void FindKept(std::span<const uint64_t> rows, Kept* kept) const override {
    for (const uint64_t row : rows) {
      const auto edge =
          static_cast<uint64_t>(std::clamp<absl::int128>(edge_ + row % height_, 0, width_));
      *kept++ = lower_ ? Kept{0, edge} : Kept{edge, width_};
    }
  }

  uint64_t height_;
  uint64_t width_;
  bool lower_;
  absl::int128 edge_;  // In a matrix's first row.
};

class Pad final : public RowMask {
 public:
  Pad(StepContext& context, uint64_t fill, std::unique_ptr<const TileSource> lengths)
      : RowMask(context, fill, 36), lengths_(std::move(lengths)) {}

 private:
  void FindKept(std::span<const uint64_t> rows, Kept* kept) const override {
    Gather<uint64_t>(*lengths_, rows.data(), rows.size(), nullptr,
                     [&](size_t i, uint64_t length) { kept[i] = {0, length}; });
  }

  std::unique_ptr<const TileSource> lengths_;
};

StepOr NewTriangle(StepContext& context, bool lower) {
  TW_RETURN_IF_ERROR(context.RequireAxes(2));
  TW_ASSIGN_OR_RETURN(const absl::int128 diagonal,
                      context.arguments().Integer("k", INT64_MIN, INT64_MAX, 0));
  TW_ASSIGN_OR_RETURN(const uint64_t fill, context.Literal("fill", 0));
  return std::make_unique<Triangle>(context, fill, lower, diagonal);
}

StepOr NewPadStep(StepContext& context) {
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  const auto width = static_cast<uint64_t>(context.shape().back());
  const std::string name = context.arguments().Word("lengths", "default");
  TW_ASSIGN_OR_RETURN(const absl::int128 least, context.arguments().Integer("min", 0, width, 1));
  TW_ASSIGN_OR_RETURN(const uint64_t fill, context.Literal("fill", 0));
  TW_ASSIGN_OR_RETURN(
      std::unique_ptr<Sampler> lengths,
      NewLengths(context.seed(), name, absl::Int128Low64(least), width, DType::kUint64));
  return std::make_unique<Pad>(context, fill, std::move(lengths));
}

Magnitude MagnitudeWithFill(const Call& call, double before) {
  return std::max(before, GreatestFinite(call, "fill"));
}

SharedLengths LengthsOfPad(const Call& call, const Shape& shape) {
  return {std::get<std::string>(*call.Find("lengths")), WholeOf(call, "min"),
          static_cast<uint64_t>(shape.back()), Shape(shape.begin(), shape.end() - 1)};
}

}  // namespace

constexpr Parameter kTriangleParameters[] = {
    {"k", Parameter::kExact, Parameter::kNamed, "0", {"diagonal"}},
    {"fill", Parameter::kExact, Parameter::kNamed, "0"},
};

extern constexpr StepRow kTrilStep = {
    .name = "tril",
    .parameters = kTriangleParameters,
    .summary = "Keeps the last two axes' lower triangle, up to diagonal k.",
    .make = [](StepContext& context) { return NewTriangle(context, /*lower=*/true); },
    .plane_group = kDrawsNothing,
    .magnitude = MagnitudeWithFill,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

extern constexpr StepRow kTriuStep = {
    .name = "triu",
    .parameters = kTriangleParameters,
    .summary = "Keeps their upper triangle, from diagonal k.",
    .make = [](StepContext& context) { return NewTriangle(context, /*lower=*/false); },
    .plane_group = kDrawsNothing,
    .magnitude = MagnitudeWithFill,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

constexpr Parameter kPadParameters[] = {
    {"lengths", Parameter::kName, Parameter::kNamed, "default"},
    {"min", Parameter::kExact, Parameter::kNamed, "1"},
    {"fill", Parameter::kExact, Parameter::kNamed, "0"},
};

extern constexpr StepRow kPadStep = {
    .name = "pad",
    .parameters = kPadParameters,
    .summary = "Gives each row a random length, shared by tensors with the same seed and lengths.",
    .make = NewPadStep,
    .plane_group = kDrawsNothing,
    .magnitude = MagnitudeWithFill,
    .lengths = LengthsOfPad,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
