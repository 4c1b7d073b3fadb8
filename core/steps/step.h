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
class StepSource : public Elementwise {
 public:
  // What it adds for each scalar, and besides that for each run; see Cost.
  StepSource(SharedSource before, uint64_t work, uint64_t run_work = 0)
      : Elementwise(work, run_work), before_(*DependOn(std::move(before))) {}

 protected:
  const TileSource& before() const { return before_; }

 private:
  const TileSource& before_;
};

using StepOr = absl::StatusOr<SharedSource>;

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
// And of one that makes nothing larger than 1.
inline Magnitude UnitMagnitude(const Call& /*call*/, double /*before*/) { return 1; }

class StepContext : public SamplerContext {
 public:
  // `earlier` counts the steps of the same name before this one.
  StepContext(Step& step, const Target& target, uint64_t earlier, SharedSource before)
      : SamplerContext(step, target),
        row_(RowOfStep(step)),
        earlier_(earlier),
        before_(std::move(before)),
        words_(target.scalar_count) {}

  const StepRow& row() const { return row_; }

  // The tensor so far, in groups of kGroupScalars.
  SharedSource TakeSource() { return std::move(before_); }

  // The same as an input, and the step's source from an input of the same shape.
  Input TakeInput() { return {TakeSource(), dtype(), shape(), call_name() + ": result"}; }
  Input TakeInWorkingType() {
    return Converted(TakeInput(), single() ? DType::kFloat32 : DType::kFloat64);
  }
  SharedSource Finish(Input result) const {
    result.label = call_name() + ": result";
    return Converted(std::move(result), dtype()).source;
  }

  std::unique_ptr<const Planes> OwnPlanes() const {
    assert(row_.plane_group != kDrawsNothing);
    return NewPlanes(FirstPlaneOf(row_.plane_group, earlier_));
  }

  // Refuses the dtype unless `allowed`. `wanted` is as in "a signed dtype".
  absl::Status AcceptOnly(bool allowed, std::string_view wanted) {
    if (allowed) return absl::OkStatus();
    return Invalid("dtype is %s, but step %s takes only %s; use that, or leave the step out",
                   dtype().name(), arguments().call_name(), wanted);
  }

  absl::Status AcceptOnlyReal() {
    return AcceptOnly(dtype() == scalar(), "bool, an integer or a real float dtype");
  }
  absl::Status AcceptOnlyFloats() {
    return AcceptOnly(dtype().is_real_float(), "a real float dtype");
  }

  // How many words of each plane the step may use: one for each scalar, unless it says more.
  absl::uint128 words() const { return words_; }
  void UseWords(absl::uint128 words) { words_ = words; }

 private:
  const StepRow& row_;
  uint64_t earlier_;
  SharedSource before_;
  absl::uint128 words_;
};

// S<T>, where T is the unsigned integer as large as a scalar.
template <template <class> class S, class... Args>
SharedSource ForScalarBits(StepContext& context, Args&&... args) {
  return WithUnsigned(context.scalar().size(), [&]<class T>(T) -> SharedSource {
    return std::make_unique<S<T>>(context.TakeSource(), std::forward<Args>(args)...);
  });
}

}  // namespace tensorwell::internal
