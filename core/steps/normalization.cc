#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/operands/row_cache.h"
#include "tensorwell/core/operands/row_source.h"
#include "tensorwell/core/steps/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/steps/normalization.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/kernel/math-inl.h"

// softmax and normalize.
HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// A row has this many sums, whatever the vector's width. Column c goes to sum c mod kSums.
constexpr size_t kSums = 8;
using Sums = std::array<double, kSums>;

// Longer rows are not held whole, but read once for each of the three stages below.
constexpr uint64_t kLongestHeld = uint64_t{1} << 21;

// Replaces `count` values, and no others, by `change(them)`.
template <class W, class Change>
HWY_INLINE void ChangeValues(W* x, size_t count, const Change& change) {
  constexpr size_t kLanes = hn::MaxLanes(Tag<W>());
  size_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) Store(change(Load(x + i)), x + i);
  if (i == count) return;
  HWY_ALIGN W last[kLanes] = {};
  std::copy(x + i, x + count, last);
  Store(change(Load(last)), last);
  std::copy_n(last, count - i, x + i);
}

// A row is first brought near 1 by its greatest value, and then divided by a norm. `power` is
// normalize's p, or 0 for softmax.
template <class W>
class Normalizer {
 public:
  using V = Vec<W>;
  using Limits = std::numeric_limits<W>;

  explicit Normalizer(double power) : power_(power) {}

  uint64_t work() const {
    return power_ == 1 || power_ == 2 ? sizeof(W) : power_ == 0 ? 3 * sizeof(W) : 30;
  }

  // Of `so_far` and the values, or their magnitudes. It is NaN if any is.
  W Greatest(const W* x, size_t count, W so_far) const {
    const Tag<W> d;
    const V sign = Splat<V>(power_ == 0 ? 0.0 : -0.0);
    V greatest = Constant(so_far);
    auto numbers = greatest == greatest;  // NOLINT(misc-redundant-expression)
    const auto add = [&](V value) TW_INLINE_LAMBDA {
      numbers = hn::And(numbers, value == value);  // NOLINT(misc-redundant-expression)
      greatest = hn::Max(greatest, hn::AndNot(sign, value));
    };
    size_t i = 0;
    for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) add(Load(x + i));
    for (; i < count; ++i) add(Constant(x[i]));
    return hn::AllTrue(d, numbers) ? hn::GetLane(hn::MaxOfLanes(d, greatest)) : Limits::quiet_NaN();
  }

  void Level(W* x, size_t count, W greatest) const {
    const V top = Constant(greatest), scale = Constant(ScaleFor(greatest));
    if (power_ == 0)
      return ChangeValues(x, count, [&](V value) TW_INLINE_LAMBDA { return value - top; });
    ChangeValues(x, count, [&](V value) TW_INLINE_LAMBDA { return value * scale; });
  }

  // What remains of that stage needs no row, so short rows can share its vectors.
  void Exponentiate(W* x, size_t count) const {
    if (power_ != 0) return;
    ChangeValues(x, count, [](V value) TW_INLINE_LAMBDA { return Exp(value); });
  }

  // `x` starts at a multiple of kSums in its row.
  void Add(const W* x, size_t count, Sums& sums) const {
    using Wide = Vec<double>;
    constexpr size_t kLanes = hn::MaxLanes(Tag<double>());
    const auto by = [&](const auto& term) TW_INLINE_LAMBDA {
      Sums own = sums;  // Which can stay in registers.
      const auto add = [&](const W* some) TW_INLINE_LAMBDA {
        for (size_t j = 0; j < kSums; j += kLanes)
          Store(Load(&own[j]) + term(LoadWidened<double>(some + j)), &own[j]);
      };
      const size_t whole = count / kSums * kSums;
      for (size_t i = 0; i < whole; i += kSums) add(x + i);
      if (whole < count) {
        HWY_ALIGN W last[kSums] = {};
        std::copy(x + whole, x + count, last);
        add(last);
      }
      sums = own;
    };
    if (power_ == 0 || power_ == 1) return by([](Wide t) TW_INLINE_LAMBDA { return hn::Abs(t); });
    if (power_ == 2) return by([](Wide t) TW_INLINE_LAMBDA { return t * t; });
    if (std::isinf(power_)) return;
    by([&](Wide t) TW_INLINE_LAMBDA {
      return hn::IfThenZeroElse(t == Constant(0.0), Exp(power_ * LogOfAny(hn::Abs(t))));
    });
  }

  // NaN if the row's greatest is not finite.
  W Norm(const Sums& s, W greatest) const {
    if (!std::isfinite(greatest)) return Limits::quiet_NaN();
    if (power_ != 0 && greatest == 0) return 1;
    if (std::isinf(power_)) return greatest * ScaleFor(greatest);
    double norm = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
    if (power_ != 0 && power_ != 1)
      norm = power_ == 2 ? std::sqrt(norm) : math::Exp(math::Log(norm) / power_);
    return static_cast<W>(std::min<double>(norm, Limits::max()));
  }

  static void Divide(W* x, size_t count, W norm) {
    if (std::isnan(norm)) return std::fill(x, x + count, Limits::quiet_NaN());
    ChangeValues(x, count, [&](V value) TW_INLINE_LAMBDA { return value / Constant(norm); });
  }

  // Several short rows, or one of any length.
  HWY_NOINLINE void Whole(W* x, size_t rows, size_t length,
                          const Cancellation* cancellation) const {
    W greatest[kTileScalars];
    for (size_t row = 0; row < rows; ++row) {
      greatest[row] = Greatest(x + row * length, length, -Limits::infinity());
      Level(x + row * length, length, greatest[row]);
    }
    ThrowIfCancelled(cancellation);
    Exponentiate(x, rows * length);
    for (size_t row = 0; row < rows; ++row) {
      Sums sums = {};
      Add(x + row * length, length, sums);
      Divide(x + row * length, length, Norm(sums, greatest[row]));
    }
  }

 private:
  // A power of two, so that no sum overflows or underflows.
  static W ScaleFor(W greatest) {
    constexpr int kMost = Limits::max_exponent - 2;
    return static_cast<W>(PowerOfTwo(-std::clamp(ExponentOf(greatest), -kMost, kMost)));
  }

  double power_;
};

template <class W>
class LongRows final : public TileSource {
 public:
  LongRows(Input input, Normalizer<W> normalizer)
      : input_(std::move(input)),
        normalizer_(normalizer),
        row_count_(input_.scalar_count() / input_.row_length()),
        surveys_(row_count_, sizeof(Survey)) {}

  double Work(const Demand& demand) const override {
    const double rows = RowsToMake(demand, input_.row_length(), row_count_, surveys_.holds_all());
    const double scalars = demand.scalars + 2 * rows * static_cast<double>(input_.row_length());
    return scalars * static_cast<double>(normalizer_.work()) + 200 * demand.runs +
           input_.source->Work({scalars, demand.runs + 2 * rows, false});
  }

  uint64_t memory_bytes() const override {
    return input_.source->memory_bytes() + surveys_.memory_bytes();
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    input_.source->Sample(tile, out);
    ForEachWantedRowPiece(tile, input_.row_length(), [&](const RowPiece& piece) {
      const Survey survey = *surveys_.Get(piece.row, tile.cancellation,
                                          [&] { return SurveyRow(piece.row, tile.cancellation); });
      W* x = reinterpret_cast<W*>(out) + piece.at;
      normalizer_.Level(x, piece.count, survey.greatest);
      normalizer_.Exponentiate(x, piece.count);
      Normalizer<W>::Divide(x, piece.count, survey.norm);
    });
  }

 private:
  struct Survey {
    W greatest;
    W norm;
  };

  HWY_NOINLINE Survey SurveyRow(uint64_t row, const Cancellation* cancellation) const {
    const uint64_t length = input_.row_length();
    HWY_ALIGN W x[kTileScalars];
    const auto each_part = [&](const auto& visit) {
      for (uint64_t done = 0; done < length; done += kTileScalars) {
        const size_t count = std::min<uint64_t>(length - done, kTileScalars);
        input_.Read(row * length + done, count, cancellation, x);
        visit(count);
      }
    };
    W greatest = -std::numeric_limits<W>::infinity();
    each_part([&](size_t count) { greatest = normalizer_.Greatest(x, count, greatest); });
    Sums sums = {};
    each_part([&](size_t count) {
      normalizer_.Level(x, count, greatest);
      normalizer_.Exponentiate(x, count);
      normalizer_.Add(x, count, sums);
    });
    return {greatest, normalizer_.Norm(sums, greatest)};
  }

  Input input_;
  Normalizer<W> normalizer_;
  uint64_t row_count_;
  RowCache surveys_;
};

template <class W>
Input NormalizedIn(const Input& x, double power) {
  const Normalizer<W> normalizer(power);
  const uint64_t length = x.row_length();
  if (length > kLongestHeld)
    return {std::make_shared<LongRows<W>>(x, normalizer), x.dtype, x.shape};
  return MadeByRows(
      {.dtype = x.dtype,
       .shape = x.shape,
       .reads = x.source,
       .reads_per_row = length,
       .work_per_row = 150 + static_cast<double>(length * normalizer.work()),
       .make = [=](uint64_t first, size_t count, const Cancellation* cancellation, std::byte* out) {
         x.Read(first * length, count * length, cancellation, out);
         normalizer.Whole(reinterpret_cast<W*>(out), count, length, cancellation);
       }});
}

Input Normalized(const Input& x, double power) {
  return x.dtype == DType::kFloat32 ? NormalizedIn<float>(x, power)
                                    : NormalizedIn<double>(x, power);
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(Normalized);

namespace {

StepOr NewNormalization(StepContext& context, double power) {
  TW_RETURN_IF_ERROR(context.AcceptOnlyFloats());
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  const Input x = context.TakeInWorkingType();
  return context.Finish(HWY_DYNAMIC_DISPATCH(Normalized)(x, power));
}

StepOr NewNormalize(StepContext& context) {
  TW_ASSIGN_OR_RETURN(const double power, context.arguments().Real("p", 2));
  if ((power >= 0.125 && power <= 16) || power == kInfinity)
    return NewNormalization(context, power);
  return context.arguments().Refuse("p", power, "it must be from 0.125 to 16, or inf");
}

}  // namespace

extern constexpr StepRow kSoftmaxStep = {
    .name = "softmax",
    .parameters = {},
    .summary = "Makes each row the probabilities that its values are the logits of.",
    .make = [](StepContext& context) { return NewNormalization(context, 0); },
    .plane_group = kDrawsNothing,
    .magnitude = UnitMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

constexpr Parameter kNormalizeParameters[] = {
    {"p", Parameter::kReal, Parameter::kNamed, "2", {"ord"}}};

extern constexpr StepRow kNormalizeStep = {
    .name = "normalize",
    .parameters = kNormalizeParameters,
    .summary = "Divides each row by its p-norm.",
    .make = NewNormalize,
    .plane_group = kDrawsNothing,
    .magnitude = UnitMagnitude,
    .lengths = nullptr,
    .quantized_part = QuantizedPart::kNone,
};

}  // namespace tensorwell::internal
#endif
