#include <algorithm>
#include <cstring>
#include <string>
#include <variant>
#include <vector>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/operands/lookup.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/step.h"

// tril, triu and pad: each keeps one stretch of every row, and fills the rest.
namespace tensorwell::internal {
namespace {

// Indices [from, to) on the axis.
struct Kept {
  uint64_t from;
  uint64_t to;
};

class RowMask : public StepSource {
 public:
  // A row is the tensor from one axis on, and `row_work` is that of finding what it keeps.
  RowMask(StepContext& context, AxisWalk axis, uint64_t fill, uint64_t row_work)
      : StepSource(context.TakeSource(),
                   1 + row_work / std::max<uint64_t>(axis.size * axis.stride, 1), row_work),
        index_scalars_(axis.stride * context.dtype().scalar_count()),
        row_scalars_(axis.size * index_scalars_),
        bytes_(context.scalar().size()),
        filled_tile_(kTileScalars * bytes_) {
    for (size_t at = 0; at < filled_tile_.size(); at += context.dtype().size())
      std::memcpy(&filled_tile_[at], &fill, bytes_);
  }

  uint64_t memory_bytes() const override {
    return StepSource::memory_bytes() + filled_tile_.size();
  }

  void Sample(const Tile& tile, std::byte* out) const final {
    Gap storage[kTileScalars + 1];
    TileMask wanted;
    const std::span<const Gap> gaps(storage, FindGaps(tile, storage, wanted));
    Tile kept = tile;
    kept.wanted = wanted.words.data();
    // What lies in a wide gap need not be made.
    size_t next = 0;
    const auto sample_up_to = [&](size_t end) {
      const size_t groups = (end + kGroupScalars - 1) / kGroupScalars;
      if (groups > next)
        before().Sample(kept.Part(next, groups - next), out + next * kGroupScalars * bytes_);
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

 protected:
  uint64_t row_scalars() const { return row_scalars_; }

 private:
  static constexpr int kWideGap = 192;

  // Scalars of a tile to fill.
  struct Gap {
    uint16_t from;
    uint16_t to;
  };

  virtual void FindKept(std::span<const uint64_t> rows, const Cancellation* cancellation,
                        Kept* kept) const = 0;

  // Returns how many there are. Not inlined, so that its arrays are gone while the source runs.
  [[gnu::noinline]] size_t FindGaps(const Tile& tile, Gap* gaps, TileMask& wanted) const {
    RowPiece pieces[kTileScalars];
    uint64_t rows[kTileScalars];
    size_t piece_count = 0;
    ForEachWantedRowPiece(tile, row_scalars_, [&](const RowPiece& piece) {
      pieces[piece_count] = piece;
      rows[piece_count++] = piece.row;
    });
    Kept kept[kTileScalars];
    FindKept({rows, piece_count}, tile.cancellation, kept);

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
        return piece.at +
               (std::clamp(element * index_scalars_, piece.column, piece.column + piece.count) -
                piece.column);
      };
      const size_t from = place(kept[i].from);
      const size_t to = place(kept[i].to);
      add(piece.at, from);
      wanted.Set(from, to - from);
      add(to, piece.at + piece.count);
    }
    return count;
  }

  uint64_t index_scalars_;  // For each index on the axis.
  uint64_t row_scalars_;
  size_t bytes_;
  std::vector<std::byte> filled_tile_;
};

class Triangle final : public RowMask {
 public:
  Triangle(StepContext& context, uint64_t fill, bool lower, absl::int128 diagonal)
      : RowMask(context, {static_cast<uint64_t>(context.shape().back()), 1}, fill, 20),
        height_(static_cast<uint64_t>(context.shape().end()[-2])),
        width_(static_cast<uint64_t>(context.shape().back())),
        lower_(lower),
        edge_(diagonal + (lower ? 1 : 0)) {}

 private:
  void FindKept(std::span<const uint64_t> rows, const Cancellation* /*cancellation*/,
                Kept* kept) const override {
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
  // `lengths` is uint64, with one for each row.
  Pad(StepContext& context, AxisWalk axis, uint64_t fill, Input lengths)
      : RowMask(context, axis, fill, 12),
        size_(axis.size),
        lengths_(std::move(lengths), /*rereads=*/false) {}

  double Work(const Demand& demand) const override {
    // A long row's length is read for each of its tiles.
    const double rows = demand.runs + demand.scalars / static_cast<double>(std::clamp<uint64_t>(
                                                           row_scalars(), 1, kTileScalars));
    const double reads = std::min(rows, demand.runs + demand.scalars / kTileScalars);
    return RowMask::Work(demand) + lengths_.Work(rows, reads, 1, demand.in_order);
  }

  uint64_t memory_bytes() const override {
    return RowMask::memory_bytes() + lengths_.memory_bytes();
  }

 private:
  void FindKept(std::span<const uint64_t> rows, const Cancellation* cancellation,
                Kept* kept) const override {
    uint64_t lengths[kTileScalars];
    lengths_.Pick(rows.data(), rows.size(), cancellation, reinterpret_cast<std::byte*>(lengths));
    for (size_t i = 0; i < rows.size(); ++i) kept[i] = {0, std::min(lengths[i], size_)};
  }

  uint64_t size_;
  Lookup lengths_;
};

StepOr NewTriangle(StepContext& context, bool lower) {
  TW_RETURN_IF_ERROR(context.RequireAxes(2));
  TW_ASSIGN_OR_RETURN(const absl::int128 diagonal,
                      context.arguments().Integer("k", INT64_MIN, INT64_MAX, 0));
  TW_ASSIGN_OR_RETURN(const uint64_t fill, context.Literal("fill", 0));
  return std::make_unique<Triangle>(context, fill, lower, diagonal);
}

absl::StatusOr<Input> GivenLengths(StepContext& context, const Shape& rows, uint64_t size) {
  if (context.arguments().Has("min"))
    return Invalid("pad: min is for random lengths, but lengths is a tensor; leave min out");
  const ElementRule rule{0, static_cast<double>(size), true, [size](double) {
                           return FormatText(
                               "the axis has size %d, so it must be a whole number from 0 to that",
                               size);
                         }};
  TW_ASSIGN_OR_RETURN(Input lengths, context.RealTensor("lengths", rule));
  // With fewer axes, broadcasting would line it up with the last of the rows' axes, not the batch.
  const bool is_single = lengths.scalar_count() == 1;
  std::optional<IndexMap> map =
      is_single ? IndexMap() : IndexMap::Broadcasting(lengths.shape, rows, 1);
  if (!map || (lengths.shape.size() != rows.size() && !is_single)) {
    return Invalid(
        "pad: %s has shape %s, but the axes before the padded one are %s; give that shape%s",
        context.Describe("lengths"), FormatShape(lengths.shape), FormatShape(rows),
        lengths.shape.size() < rows.size()
            ? ", or 1 for an axis whose rows share a length, as in $lens[:,None]"
            : "");
  }
  return Viewed(Converted(std::move(lengths), DType::kUint64), *std::move(map), rows);
}

absl::StatusOr<Input> RandomLengths(StepContext& context, const Shape& rows, uint64_t size) {
  const std::string name = context.arguments().Word("lengths", "default");
  TW_ASSIGN_OR_RETURN(const absl::int128 least, context.arguments().Integer("min", 0, size, 1));
  TW_ASSIGN_OR_RETURN(
      std::unique_ptr<Sampler> lengths,
      NewLengths(context.seed(), name, absl::Int128Low64(least), size, DType::kUint64));
  return Input{std::move(lengths), DType::kUint64, rows};
}

StepOr NewPadStep(StepContext& context) {
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  const Shape& shape = context.shape();
  TW_ASSIGN_OR_RETURN(const size_t axis, context.AxisOf(shape.size(), -1));
  TW_ASSIGN_OR_RETURN(const AxisWalk walk, context.Axis());
  if (axis + 1 == shape.size()) context.arguments().Remove("axis");  // As older releases print it.
  const Shape rows(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(axis));
  const Value* given = context.arguments().Find("lengths");
  const bool random = given == nullptr || std::holds_alternative<std::string>(*given);
  TW_ASSIGN_OR_RETURN(Input lengths,
                      (random ? RandomLengths : GivenLengths)(context, rows, walk.size));
  TW_ASSIGN_OR_RETURN(const uint64_t fill, context.Literal("fill", 0));
  return std::make_unique<Pad>(context, walk, fill, std::move(lengths));
}

Magnitude MagnitudeWithFill(const Call& call, double before) {
  return std::max(before, GreatestFinite(call, "fill"));
}

std::optional<SharedLengths> LengthsOfPad(const Call& call, const Shape& shape) {
  const auto* name = std::get_if<std::string>(call.Find("lengths"));
  if (name == nullptr) return std::nullopt;
  const auto given = static_cast<ptrdiff_t>(RealOr(call, "axis", -1));
  const auto axis = (given < 0 ? shape.end() : shape.begin()) + given;
  return SharedLengths{*name, WholeOf(call, "min"), static_cast<uint64_t>(*axis),
                       Shape(shape.begin(), axis)};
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
    {"lengths", Parameter::kNameOrTensor, Parameter::kNamed, "default"},
    {"min", Parameter::kExact, Parameter::kNamed, "1"},
    {"fill", Parameter::kExact, Parameter::kNamed, "0"},
    {"axis", Parameter::kExact, Parameter::kNamed, "-1", {"dim"}},
};

extern constexpr StepRow kPadStep = {
    .name = "pad",
    .parameters = kPadParameters,
    .summary = "Cuts each row to a length: from a tensor, or random and shared by name.",
    .make = NewPadStep,
    .plane_group = kDrawsNothing,
    .magnitude = MagnitudeWithFill,
    .lengths = LengthsOfPad,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
