// torch.nn.init.trunc_normal_ as of PyTorch 2.13. It fills the whole tensor with candidates, round
// after round, until every element has had one that passes.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <numbers>
#include <numeric>
#include <optional>
#include <vector>

#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/profiles/erf.h"
#include "tensorwell/core/profiles/torch.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles::torch {
namespace {

struct Method {
  std::function<Source(const Fill& fill)> propose;
  bool tosses;  // A round's candidates are followed by as many uniforms.
  // Of up to a tile's candidates and tosses, which are padded to 16.
  std::function<void(const std::byte* candidates, const std::byte* tosses, size_t count,
                     bool* failed)>
      judge;
};

// Normals, which fail outside the bounds.
template <class W>
Method FromNormals(Affine moments, double low, double high, DType dtype) {
  const auto judge = [dtype, low = Converted(low, dtype), high = Converted(high, dtype)](
                         const std::byte* candidates, const std::byte*, size_t count,
                         bool* failed) {
    alignas(64) W x[kTileScalars];
    ReadValues(candidates, count, dtype, x);
    for (size_t i = 0; i < count; ++i) failed[i] = (x[i] < low) | (x[i] > high);
  };
  return {[moments](const Fill& fill) { return Normals(fill, moments); }, false, judge};
}

// Uniforms between the bounds, which fail where a toss is above their density.
template <class W>
Method FromUniforms(const FloatBounds& bounds, Affine moments, double log_peak, DType dtype) {
  const auto judge =
      [dtype, mean = static_cast<W>(Converted(moments.shift, dtype)),
       stddev = static_cast<W>(moments.scale), peak = static_cast<W>(Converted(log_peak, dtype))](
          const std::byte* candidates, const std::byte* tosses, size_t count, bool* failed) {
        alignas(64) W x[kTileScalars];
        alignas(64) W u[kTileScalars];
        alignas(64) W logs[kTileScalars];
        ReadValues(candidates, count, dtype, x);
        ReadValues(tosses, count, dtype, u);
        const auto in_dtype = [&](const auto& step) {
          std::transform(x, x + count, x, step);
          RoundValues(x, count, dtype);
        };
        in_dtype([=](W value) { return value - mean; });
        in_dtype([=](W value) { return value / stddev; });
        in_dtype([](W value) { return value * value; });
        in_dtype([](W value) { return value * W{-0.5}; });
        in_dtype([=](W value) { return value - peak; });
        std::transform(u, u + count, logs, [](W value) { return value == 0 ? 1 : value; });
        math::Logs(logs, count);
        RoundValues(logs, count, dtype);
        for (size_t i = 0; i < count; ++i) failed[i] = (u[i] != 0) & (logs[i] > x[i]);
      };
  return {[bounds](const Fill& fill) { return Uniforms(fill, bounds); }, true, judge};
}

struct Truncation {
  Fill fill;
  Method method;
};

// One round's values, for any elements.
class Round {
 public:
  Round(const Method& method, const Fill& fill)
      : method_(method), candidates_(method.propose(fill)), last_(fill) {
    if (!method.tosses) return;
    last_ = fill.After(candidates_);
    tosses_ = Uniforms(last_, {});
  }

  Fill Next() const { return last_.After(method_.tosses ? tosses_ : candidates_); }
  const SequenceSource& candidates() const { return *candidates_.sequence; }

  // Writes the candidates of those `pending` elements that pass, and leaves the rest pending. They
  // are counted from `first`, as `out` is, and in order.
  bool Try(uint64_t first, std::vector<uint32_t>& pending, std::byte* out,
           const Cancellation* cancellation) {
    constexpr uint32_t kLongestGap = 32;
    const size_t bytes = last_.dtype.size();
    alignas(64) std::byte candidates[kTileScalars * sizeof(double)] = {};
    alignas(64) std::byte tosses[kTileScalars * sizeof(double)] = {};
    bool failed[kTileScalars];
    size_t left = 0;
    for (size_t i = 0; i < pending.size();) {
      const uint32_t from = pending[i];
      size_t end = i + 1;
      while (end < pending.size() && pending[end] - pending[end - 1] <= kLongestGap &&
             pending[end] - from < kTileScalars) {
        ++end;
      }
      const size_t count = pending[end - 1] - from + 1;
      const auto read = [&](const Source& source, Reader& reader, std::byte* values) {
        if (reader == nullptr) reader = source.sequence->NewCursor();
        return reader->Read(first + from, count, values, cancellation);
      };
      if (!read(candidates_, readers_[0], candidates)) return false;
      if (method_.tosses && !read(tosses_, readers_[1], tosses)) return false;
      method_.judge(candidates, tosses, RoundUp(count, 16), failed);
      const bool whole = count == end - i;
      if (whole) std::memcpy(out + from * bytes, candidates, count * bytes);
      for (; i < end; ++i) {
        const uint32_t at = pending[left] = pending[i];
        if (!whole) std::memcpy(out + at * bytes, candidates + (at - from) * bytes, bytes);
        left += static_cast<size_t>(failed[at - from]);
      }
    }
    pending.resize(left);
    return true;
  }

 private:
  using Reader = std::unique_ptr<SequenceSource::Cursor>;

  const Method& method_;
  Source candidates_;
  Source tosses_;
  Fill last_;  // The later of those two.
  Reader readers_[2];
};

// The first rounds keep their places in the engine. Any later one jumps there again for each batch.
constexpr size_t kKeptRounds = 32;
constexpr size_t kBatchScalars = size_t{1} << 16;

class Rounds final : public SequenceSource::Cursor {
 public:
  explicit Rounds(const Truncation& truncation) : truncation_(truncation) {}

  bool Read(uint64_t first, size_t count, std::byte* out,
            const Cancellation* cancellation) override {
    for (size_t done = 0; done < count; done += kBatchScalars) {
      pending_.resize(std::min(kBatchScalars, count - done));
      std::iota(pending_.begin(), pending_.end(), 0);
      std::optional<Round> late;
      const Round* previous = nullptr;
      for (size_t i = 0; !pending_.empty(); ++i) {
        Round& round = Reach(i, previous, late);
        std::byte* batch = out + done * truncation_.fill.dtype.size();
        if (!round.Try(first + done, pending_, batch, cancellation)) return false;
        previous = &round;
      }
    }
    return true;
  }

  // After as many rounds as any element so far has needed.
  Place End() const { return Round(truncation_.method, *last_fill_).Next().start; }

 private:
  Round& Reach(size_t i, const Round* previous, std::optional<Round>& late) {
    if (i < kept_.size()) return *kept_[i];
    const Fill fill = previous != nullptr ? previous->Next() : truncation_.fill;
    if (i >= rounds_) {
      rounds_ = i + 1;
      last_fill_ = fill;
    }
    if (i >= kKeptRounds) return late.emplace(truncation_.method, fill);
    return *kept_.emplace_back(std::make_unique<Round>(truncation_.method, fill));
  }

  const Truncation& truncation_;
  std::vector<std::unique_ptr<Round>> kept_;
  std::vector<uint32_t> pending_;
  size_t rounds_ = 0;
  std::optional<Fill> last_fill_;
};

std::optional<Place> FindEnd(const Truncation& truncation, const Cancellation* cancellation) {
  const Fill& fill = truncation.fill;
  Rounds rounds(truncation);
  std::vector<double> values(std::min<uint64_t>(fill.count, kBatchScalars));
  for (uint64_t first = 0; first < fill.count; first += values.size()) {
    if (!rounds.Read(first, std::min<uint64_t>(values.size(), fill.count - first),
                     reinterpret_cast<std::byte*>(values.data()), cancellation)) {
      return std::nullopt;
    }
  }
  return rounds.End();
}

// The share of candidates that pass, by a trial. Rounding can take it far from what the law says.
double MeasurePassing(const Truncation& truncation) {
  constexpr size_t kTrials = 4096;
  std::vector<uint32_t> pending(kTrials);
  std::iota(pending.begin(), pending.end(), 0);
  std::vector<double> values(kTrials);
  Round(truncation.method, {0, {}, kTrials, truncation.fill.dtype})
      .Try(0, pending, reinterpret_cast<std::byte*>(values.data()), nullptr);
  return static_cast<double>(kTrials - pending.size()) / kTrials;
}

class Truncated final : public SequenceSource {
 public:
  Truncated(std::shared_ptr<const Truncation> truncation, double passing)
      : truncation_(std::move(truncation)),
        first_(truncation_->method, truncation_->fill),
        // The trial's error must not make the bounds too tight.
        log_failing_(math::Log1p(-std::min(passing * (passing > 0.25 ? 0.9 : 0.4), 0.9))) {}

  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<Rounds>(*truncation_);
  }

  absl::uint128 Work(const Extent& extent) const override {
    const uint64_t rounds = CountRounds(std::min<uint64_t>(extent.scalars, kBatchScalars), 2);
    const uint64_t late = rounds - std::min<uint64_t>(rounds, kKeptRounds);
    const absl::uint128 seeks =
        rounds + absl::uint128(late) * (extent.runs + extent.scalars / kBatchScalars);
    const absl::uint128 furthest = truncation_->fill.start.counter + rounds * round_words();
    return 2 * streams() *
           (rounds * first_.candidates().Work(extent) +
            seeks * Seekable<Mt19937>::SeekWork(1, furthest));
  }

  uint64_t cursor_bytes() const override {
    const uint64_t rounds = std::min<uint64_t>(CountRounds(count(), 8), kKeptRounds + 1);
    return rounds * streams() * first_.candidates().cursor_bytes() +
           std::min<uint64_t>(count(), kBatchScalars) * sizeof(uint32_t);
  }

  // The sources of the first round, and the method's functions.
  uint64_t memory_bytes() const override { return sizeof(*this) + sizeof(Truncation) + 1024; }

  absl::uint128 most_words() const { return CountRounds(count(), 50) * round_words(); }

 private:
  uint64_t count() const { return truncation_->fill.count; }
  uint64_t streams() const { return truncation_->method.tosses ? 2 : 1; }

  // At most.
  absl::uint128 round_words() const {
    const uint64_t scalar_words = truncation_->fill.dtype.size() == 8 ? 2 : 1;
    return (absl::uint128(count()) + 32) * scalar_words * streams();
  }

  // So many scalars need more rounds than this with a chance below e^-margin.
  uint64_t CountRounds(uint64_t scalars, double margin) const {
    const double log_scalars = math::Log(static_cast<double>(std::max<uint64_t>(scalars, 1)));
    return static_cast<uint64_t>((log_scalars + margin) / -log_failing_) + 1;
  }

  std::shared_ptr<const Truncation> truncation_;
  Round first_;
  double log_failing_;
};

template <class W>
absl::StatusOr<Source> Compile(ProfileContext& context) {
  Arguments& parameters = context.parameters;
  TW_ASSIGN_OR_RETURN(const Fill fill, ReadFill(context));
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadNormalMoments(context));
  TW_ASSIGN_OR_RETURN(const double mean, parameters.Real("mean"));
  TW_ASSIGN_OR_RETURN(const double stddev, parameters.Real("stddev"));
  TW_ASSIGN_OR_RETURN(const double low, parameters.Real("low", -2));
  TW_ASSIGN_OR_RETURN(const double high, parameters.Real("high", 2));
  if (stddev == 0) return parameters.Refuse("stddev", stddev, "it must be above 0");
  if (!(low < high)) {
    return parameters.Refuse("high", high,
                             "it must be above low, which is " + Number(low).ToString());
  }
  // No candidate comes this far, as with the usual stddev of 0.02.
  const double reach = std::max(9.0, std::abs(fill.start.spare.value_or(0))) * stddev;
  if (fill.count == 0 || (low < mean - reach && high > mean + reach)) return Normals(fill, moments);

  const auto cdf = [&](double x) {
    return (1 + Erf((x - mean) / stddev / std::numbers::sqrt2)) / 2;
  };
  Truncation truncation = {fill, FromNormals<W>(moments, low, high, fill.dtype)};
  if (cdf(high) - cdf(low) <= 0.3) {
    TW_ASSIGN_OR_RETURN(const FloatBounds bounds, ReadFloatBounds(context, kDTypeOf<W>));
    const double peak = (std::clamp(mean, low, high) - mean) / stddev;
    truncation.method = FromUniforms<W>(bounds, {stddev, mean}, -0.5 * (peak * peak), fill.dtype);
  }
  const double passing = MeasurePassing(truncation);
  if (passing < 1.0 / 256) {
    return Invalid(
        "truncated_normal: fewer than 1 in 256 of PyTorch's candidates pass for low=%s and "
        "high=%s; "
        "give bounds that hold no long, empty tail, or use no profile",
        Number(low).ToString(), Number(high).ToString());
  }
  const auto shared = std::make_shared<const Truncation>(std::move(truncation));
  auto sequence = std::make_unique<Truncated>(shared, passing);
  const absl::uint128 next_counter = fill.start.counter + sequence->most_words();
  return Source{.sequence = std::move(sequence),
                .next_counter = next_counter,
                .least_next_counter = fill.start.counter + (fill.count - 1),
                .find_end = [shared](const Cancellation* cancellation) {
                  return FindEnd(*shared, cancellation);
                }};
}

}  // namespace

absl::StatusOr<Source> TruncatedNormal(ProfileContext& context) {
  return context.dtype == DType::kFloat64 ? Compile<double>(context) : Compile<float>(context);
}

}  // namespace tensorwell::internal::profiles::torch
