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

// softmax and normalize, in float64.
HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using V = Vec<double>;
constexpr size_t kLanes = hn::MaxLanes(Tag<double>());
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A row has this many sums, whatever the vector's width. Column c goes to sum c mod kSums.
constexpr size_t kSums = 8;
using Sums = std::array<double, kSums>;

// Longer rows are not held whole, but read once for each of the three stages below.
constexpr uint64_t kLongestHeld = uint64_t{1} << 21;

// Replaces `count` values, and no others, by `change(them)`.
template <class Change>
HWY_INLINE void ChangeValues(double* x, size_t count, const Change& change) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(change(Load(x + i)), x + i);
  if (i == count) return;
  HWY_ALIGN double last[kLanes] = {};
  std::copy(x + i, x + count, last);
  Store(change(Load(last)), last);
  std::copy_n(last, count - i, x + i);
}

// A row is first brought near 1 by its greatest value, and then divided by a norm. `power` is
// normalize's p, or 0 for softmax.
class Normalizer {
 public:
  explicit Normalizer(double power) : power_(power) {}

  uint64_t work() const { return power_ == 1 || power_ == 2 ? 8 : 30; }

  // Of `so_far` and the values, or their magnitudes. It is NaN if any is.
  double Greatest(const double* x, size_t count, double so_far) const {
    const Tag<double> d;
    const V sign = Constant(power_ == 0 ? 0.0 : -0.0);
    V greatest = Constant(so_far);
    auto numbers = greatest == greatest;  // NOLINT(misc-redundant-expression)
    const auto add = [&](V value) TW_INLINE_LAMBDA {
      numbers = hn::And(numbers, value == value);  // NOLINT(misc-redundant-expression)
      greatest = hn::Max(greatest, hn::AndNot(sign, value));
    };
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) add(Load(x + i));
    for (; i < count; ++i) add(Constant(x[i]));
    return hn::AllTrue(d, numbers) ? hn::GetLane(hn::MaxOfLanes(d, greatest)) : kNan;
  }

  // A row whose greatest is not finite becomes NaN.
  void Level(double* x, size_t count, double greatest) const {
    if (!std::isfinite(greatest)) return std::fill(x, x + count, kNan);
    const double scale = ScaleFor(greatest);
    ChangeValues(x, count, [&](V value) TW_INLINE_LAMBDA {
      return power_ == 0 ? value - greatest : value * scale;
    });
  }

  // What remains of that stage needs no row, so short rows can share its vectors.
  void Exponentiate(double* x, size_t count) const {
    if (power_ != 0) return;
    ChangeValues(x, count, [](V value) TW_INLINE_LAMBDA { return Exp(value); });
  }

  // `x` starts at a multiple of kSums in its row.
  void Add(const double* x, size_t count, Sums& sums) const {
    const auto by = [&](const auto& term) TW_INLINE_LAMBDA {
      const auto add = [&](const double* some) TW_INLINE_LAMBDA {
        for (size_t j = 0; j < kSums; j += kLanes)
          Store(Load(&sums[j]) + term(Load(some + j)), &sums[j]);
      };
      HWY_ALIGN double last[kSums] = {};
      std::copy(x + count / kSums * kSums, x + count, last);
      for (size_t i = 0; i < count; i += kSums) add(i + kSums <= count ? x + i : last);
    };
    if (power_ == 0 || power_ == 1) return by([](V t) TW_INLINE_LAMBDA { return hn::Abs(t); });
    if (power_ == 2) return by([](V t) TW_INLINE_LAMBDA { return t * t; });
    if (std::isinf(power_)) return;
    by([&](V t) TW_INLINE_LAMBDA {
      return hn::IfThenZeroElse(t == Constant(0.0), Exp(power_ * LogOfAny(hn::Abs(t))));
    });
  }

  double Norm(const Sums& s, double greatest) const {
    if (!std::isfinite(greatest)) return kNan;
    if (power_ != 0 && greatest == 0) return 1;
    if (std::isinf(power_)) return greatest * ScaleFor(greatest);
    const double sum = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
    if (power_ == 0 || power_ == 1) return sum;
    return power_ == 2 ? std::sqrt(sum) : math::Exp(math::Log(sum) / power_);
  }

  static void Divide(double* x, size_t count, double norm) {
    if (std::isnan(norm)) return std::fill(x, x + count, kNan);
    ChangeValues(x, count, [&](V value) TW_INLINE_LAMBDA { return value / norm; });
  }

  // Several short rows, or one of any length.
  void Whole(double* x, size_t rows, size_t length, const Cancellation* cancellation) const {
    double greatest[kTileScalars];
    for (size_t row = 0; row < rows; ++row) {
      greatest[row] = Greatest(x + row * length, length, -kInfinity);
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
  // A power of two, so that no sum overflows or underflows and no value is rounded.
  static double ScaleFor(double greatest) {
    return PowerOfTwo(-std::clamp(ExponentOf(greatest), -1022, 1022));
  }

  double power_;
};

class LongRows final : public TileSource {
 public:
  LongRows(Input input, Normalizer normalizer)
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
      double* x = reinterpret_cast<double*>(out) + piece.at;
      normalizer_.Level(x, piece.count, survey.greatest);
      normalizer_.Exponentiate(x, piece.count);
      Normalizer::Divide(x, piece.count, survey.norm);
    });
  }

 private:
  struct Survey {
    double greatest;
    double norm;
  };

  HWY_NOINLINE Survey SurveyRow(uint64_t row, const Cancellation* cancellation) const {
    const uint64_t length = input_.row_length();
    HWY_ALIGN double x[kTileScalars];
    const auto each_part = [&](const auto& visit) {
      for (uint64_t done = 0; done < length; done += kTileScalars) {
        const size_t count = std::min<uint64_t>(length - done, kTileScalars);
        input_.Read(row * length + done, count, cancellation, x);
        visit(count);
      }
    };
    double greatest = -kInfinity;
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
  Normalizer normalizer_;
  uint64_t row_count_;
  RowCache surveys_;
};

Input Normalized(Input& x, double power) {
  const Normalizer normalizer(power);
  const uint64_t length = x.row_length();
  if (length > kLongestHeld) return {std::make_shared<LongRows>(x, normalizer), x.dtype, x.shape};
  return MadeByRows(
      {.dtype = x.dtype,
       .shape = x.shape,
       .reads = x.source,
       .reads_per_row = length,
       .work_per_row = 150 + static_cast<double>(length * normalizer.work()),
       .make = [=](uint64_t first, size_t count, const Cancellation* cancellation, std::byte* out) {
         x.Read(first * length, count * length, cancellation, out);
         normalizer.Whole(reinterpret_cast<double*>(out), count, length, cancellation);
       }});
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
  Input x = Converted(context.TakeInput(), DType::kFloat64);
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
