// PyTorch's bernoulli and multinomial on a CPU, as they are without MKL's generators.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/distributions/broadcast.h"
#include "tensorwell/core/profiles/running_shares.h"
#include "tensorwell/core/profiles/torch.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles::torch {
namespace {

absl::StatusOr<IndexMap> IndexFor(const ProfileContext& context, std::string_view what,
                                  std::span<const int64_t> own) {
  if (auto index = IndexMap::Broadcasting(own, context.spec.shape, 1)) return *std::move(index);
  return Invalid("%s: %s %s, which does not broadcast to the tensor's %s",
                 context.parameters.call_name(), what, FormatShape(own),
                 FormatShape(context.spec.shape));
}

// torch.bernoulli(p), for a tensor p of type W.
template <class W>
absl::StatusOr<Source> EachBernoulli(const ProfileContext& context, const Fill& fill,
                                     const ParameterTensor& p) {
  TW_ASSIGN_OR_RETURN(const IndexMap index, IndexFor(context, "p has shape", p.shape()));
  const CancellationPoll poll;
  for (const double value : p.values()) {
    TW_RETURN_IF_ERROR(poll.Step());
    TW_RETURN_IF_ERROR(CheckProbability(context, "a value of p", value));
  }
  GroupRule<Mt19937> rule = fill.Groups(1, kWordsIn<W>, 8, nullptr);
  rule.convert_at = [=, dtype = fill.dtype](uint64_t first, const uint32_t* words, size_t count,
                                            std::byte* out) {
    alignas(64) W limits[kTileScalars];
    const double* values = p.values().data();
    index.LoadRun(first, count, [&](uint64_t i) { return static_cast<W>(values[i]); }, limits);
    WriteFlags(count, dtype, [&](size_t i) { return Unit<W>(words, i) < limits[i]; }, out);
  };
  return MakeSource(std::move(rule));
}

// Rows of float32 weights, and the row of each element.
struct Weights {
  std::vector<float> values;
  size_t row_length;
  IndexMap rows;

  uint64_t bytes() const { return values.size() * sizeof(float); }

  void FindRows(uint64_t first, size_t count, const float** out) const {
    rows.LoadRun(first, count, [&](uint64_t row) { return &values[row * row_length]; }, out);
  }
};

absl::StatusOr<Weights> ReadWeights(ProfileContext& context) {
  if (context.parameters.Has("logits")) {
    return Invalid(
        "categorical: profile torch has no logits; give the weights that multinomial got");
  }
  TW_ASSIGN_OR_RETURN(const Value* given, context.parameters.Get("weights"));
  const auto& tensor = std::get<ParameterTensor>(*given);
  constexpr int64_t kMaxCategories = 1 << 24;
  const int64_t length = tensor.shape().back();
  if (length < 1 || length > kMaxCategories) {
    return Invalid("categorical: weights has rows of %d, but PyTorch takes 1 to %d", length,
                   kMaxCategories);
  }
  // Weights of shape [B,K] give samples of shape [B,N], as in PyTorch.
  Shape leading(tensor.shape().begin(), tensor.shape().end() - 1);
  const Shape& shape = context.spec.shape;
  if (shape.size() == leading.size() + 1 &&
      std::equal(leading.begin(), leading.end(), shape.begin())) {
    leading.push_back(1);
  }
  TW_ASSIGN_OR_RETURN(IndexMap rows, IndexFor(context, "weights has rows in shape", leading));

  TW_ASSIGN_OR_RETURN(std::vector<float> singles, MapValues<float>(tensor.values()));
  Weights weights = {std::move(singles), static_cast<size_t>(length), std::move(rows)};
  const CancellationPoll poll;
  for (size_t first = 0; first < weights.values.size(); first += weights.row_length) {
    TW_RETURN_IF_ERROR(poll.Step(weights.row_length));
    float sum = 0;
    for (size_t i = first; i < first + weights.row_length; ++i) {
      if (!(tensor.values()[i] >= 0)) {
        return context.parameters.Refuse("a weight", tensor.values()[i], "it must be 0 or more");
      }
      sum += weights.values[i];
    }
    if (sum == 0 || std::isinf(sum)) {
      return context.parameters.Refuse("the float32 sum of a row of weights", sum,
                                       "it must be above 0, and finite");
    }
  }
  return weights;
}

// Several samples of a row: each is the first category whose running share reaches a uniform.
absl::StatusOr<Source> Searches(const Fill& fill, Weights weights) {
  const CancellationPoll poll;
  for (size_t first = 0; first < weights.values.size(); first += weights.row_length) {
    const std::span row(&weights.values[first], weights.row_length);
    TW_RETURN_IF_ERROR(MakeRunningShares(row, poll).status());
  }
  GroupRule<Mt19937> rule = fill.Groups(1, 2, 8 + SearchWork(weights.row_length), nullptr);
  rule.table_bytes = weights.bytes();
  rule.convert_at = [shares = std::make_shared<const Weights>(std::move(weights))](
                        uint64_t first, const uint32_t* words, size_t count, std::byte* out) {
    const float* rows[kTileScalars];
    alignas(64) double u[kTileScalars];
    shares->FindRows(first, count, rows);
    for (size_t i = 0; i < count; ++i) u[i] = Unit<double>(words, i);
    alignas(64) uint64_t x[kTileScalars];
    SearchShares(rows, shares->row_length, u, count, std::less(), x);
    WriteIntegers(x, count, 0, sizeof(int64_t), out);
  };
  return MakeSource(std::move(rule));
}

// One sample of a row: every category draws an exponential, and the greatest weight over that wins.
class ArgmaxSource final : public SequenceSource {
 public:
  ArgmaxSource(Weights weights, std::unique_ptr<const SequenceSource> times)
      : weights_(std::move(weights)), times_(std::move(times)) {}

  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<ArgmaxCursor>(*this);
  }

  absl::uint128 Work(const Extent& extent) const override {
    const uint64_t length = weights_.row_length;
    return 2 * times_->Work({extent.lowest * length, extent.end * length,
                             SaturateWork(absl::uint128(extent.scalars) * length), extent.scalars,
                             extent.rewinds});
  }

  uint64_t cursor_bytes() const override { return sizeof(ArgmaxCursor) + times_->cursor_bytes(); }
  uint64_t memory_bytes() const override { return weights_.bytes() + times_->memory_bytes(); }

 private:
  class ArgmaxCursor final : public Cursor {
   public:
    explicit ArgmaxCursor(const ArgmaxSource& source)
        : weights_(source.weights_), times_(source.times_->NewCursor()) {}

    bool Read(uint64_t first, size_t count, std::byte* out,
              const Cancellation* cancellation) override {
      for (size_t i = 0; i < count; ++i) {
        const std::optional<int64_t> winner = Race(first + i, cancellation);
        if (!winner) return false;
        std::memcpy(out + i * sizeof(int64_t), &*winner, sizeof(int64_t));
      }
      return true;
    }

   private:
    std::optional<int64_t> Race(uint64_t element, const Cancellation* cancellation) {
      const size_t length = weights_.row_length;
      const float* row = nullptr;
      weights_.FindRows(element, 1, &row);
      float best = -1;
      size_t winner = 0;
      for (size_t from = 0; from < length; from += kTileScalars) {
        alignas(64) float times[kTileScalars];
        const size_t count = std::min(kTileScalars, length - from);
        if (!times_->Read(element * length + from, count, reinterpret_cast<std::byte*>(times),
                          cancellation)) {
          return std::nullopt;
        }
        for (size_t i = 0; i < count; ++i) {
          if (const float speed = row[from + i] / times[i]; speed > best) {
            best = speed;
            winner = from + i;
          }
        }
      }
      return static_cast<int64_t>(winner);
    }

    const Weights& weights_;
    std::unique_ptr<Cursor> times_;
  };

  Weights weights_;
  std::unique_ptr<const SequenceSource> times_;
};

}  // namespace

absl::StatusOr<Source> Bernoulli(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  if (context.parameters.HasTensor()) {
    const auto& p = std::get<ParameterTensor>(**context.parameters.Get("p"));
    return fill.dtype == DType::kFloat64 ? EachBernoulli<double>(context, fill, p)
                                         : EachBernoulli<float>(context, fill, p);
  }
  TW_ASSIGN_OR_RETURN(const double p, ReadProbability(context));
  const auto convert = [p, dtype = fill.dtype](const uint32_t* words, size_t count,
                                               std::byte* out) {
    WriteFlags(count, dtype, [&](size_t i) { return Unit<double>(words, i) < p; }, out);
  };
  return MakeSource(fill.Groups(1, 2, 4, convert));
}

absl::StatusOr<Source> Multinomial(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  TW_ASSIGN_OR_RETURN(Weights weights, ReadWeights(context));
  const uint64_t length = weights.row_length;
  const bool one_each = fill.count == weights.values.size() / length;
  if (!one_each && context.spec.shape.back() != 1) return Searches(fill, std::move(weights));
  if (fill.count > INT64_MAX / length) {
    return Invalid(
        "shape has %d samples, each of which draws %d values; use fewer than 2^63 in all",
        fill.count, length);
  }
  Source source = Exponentials({fill.seed, fill.start, fill.count * length, DType::kFloat32}, 1);
  source.sequence = std::make_unique<ArgmaxSource>(std::move(weights), std::move(source.sequence));
  return source;
}

}  // namespace tensorwell::internal::profiles::torch
