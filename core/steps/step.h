#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "tensorwell/core/distributions/row.h"
#include "tensorwell/core/distributions/sampler.h"

// What a step's file is made of: a StepSource, a function that reads a StepContext and makes one,
// and a StepRow.
namespace tensorwell::internal {

// A source that reworks the one before it.
class StepSource : public TileSource {
 public:
  // What it adds for each scalar, and besides that for each run; see Cost.
  StepSource(std::unique_ptr<const TileSource> before, uint64_t work, uint64_t run_work = 0)
      : before_(std::move(before)), work_(work), run_work_(run_work) {}

  uint64_t work_per_scalar() const override { return before_->work_per_scalar() + work_; }
  uint64_t work_per_run(uint64_t scalars) const override {
    return before_->work_per_run(scalars) + run_work_;
  }
  uint64_t memory_bytes() const override { return before_->memory_bytes(); }

 protected:
  const TileSource& before() const { return *before_; }

 private:
  std::unique_ptr<const TileSource> before_;
  uint64_t work_;
  uint64_t run_work_;
};

using StepOr = absl::StatusOr<std::unique_ptr<const TileSource>>;

class StepContext;

enum class QuantizedPart { kNone, kData, kScales, kValues };

inline constexpr uint64_t kDrawsNothing = 0;

// See DistributionRow. No GPU kernel runs a step.
struct StepRow {
  using MakeFunction = StepOr(StepContext& context);
  using MagnitudeFunction = Magnitude(const Call& call, double before);

  std::string_view name = kRequired;
  std::span<const Parameter> parameters = kRequired;
  std::string_view summary = kRequired;
  // Checks the arguments, and makes the source.
  MakeFunction* make = kRequired;
  // A number that no other step has, if it draws from the spec's counters, or else kDrawsNothing.
  uint64_t plane_group = kRequired;
  // The bound after the step, given the one before it. Null if there is never one.
  MagnitudeFunction* magnitude = kRequired;
  // Null if it uses no shared lengths.
  LengthsFunction* lengths = kRequired;
  // A step that makes a part of a quantised tensor reads a float32 one, and must come last.
  QuantizedPart quantized_part = kRequired;
};

// The call's name must be known and canonical, as CheckCall leaves it.
const StepRow& RowOfStep(const Step& step);

// The `magnitude` of a step that makes nothing larger.
inline Magnitude SameMagnitude(const Call& /*call*/, double before) { return before; }

class StepContext : public SamplerContext {
 public:
  // `earlier` counts the steps of the same name before this one.
  StepContext(Step& step, const Target& target, const Spec& spec, uint64_t earlier,
              std::unique_ptr<const TileSource> before)
      : SamplerContext(step, target),
        row_(RowOfStep(step)),
        spec_(spec),
        earlier_(earlier),
        before_(std::move(before)),
        words_(target.scalar_count) {}

  const StepRow& row() const { return row_; }

  // The tensor so far, in groups of kGroupScalars.
  std::unique_ptr<const TileSource> TakeSource() { return std::move(before_); }

  std::unique_ptr<const Planes> OwnPlanes() const {
    assert(row_.plane_group != kDrawsNothing);
    return MakePlanes(*spec_.engine, spec_.seed,
                      absl::MakeUint128(spec_.stream, spec_.counter_offset),
                      FirstPlaneOf(row_.plane_group, earlier_));
  }

  // Refuses the dtype unless `allowed`. `wanted` is as in "a signed dtype".
  absl::Status AcceptOnly(bool allowed, std::string_view wanted) {
    if (allowed) return absl::OkStatus();
    return Invalid("dtype is %s, but step %s takes only %s; use that, or leave the step out",
                   dtype().name(), arguments().call_name(), wanted);
  }

  // How many words of each plane the step may use: one for each scalar, unless it says more.
  absl::uint128 words() const { return words_; }
  void UseWords(absl::uint128 words) { words_ = words; }

 private:
  const StepRow& row_;
  const Spec& spec_;
  uint64_t earlier_;
  std::unique_ptr<const TileSource> before_;
  absl::uint128 words_;
};

// S<T>, where T is the unsigned integer as large as a scalar.
template <template <class> class S, class... Args>
std::unique_ptr<const TileSource> ForScalarBits(StepContext& context, Args&&... args) {
  return WithUnsigned(
      context.scalar().size(), [&]<class T>(T) -> std::unique_ptr<const TileSource> {
        return std::make_unique<S<T>>(context.TakeSource(), std::forward<Args>(args)...);
      });
}

}  // namespace tensorwell::internal
