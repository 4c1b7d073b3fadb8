#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "tensorwell/core/distributions/sampler.h"

// What a step's file is made of: a StepSource, and a function that reads a StepContext and makes
// one.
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

class StepContext : public SamplerContext {
 public:
  // `earlier` counts the steps of the same name before this one.
  StepContext(Step& step, const Target& target, const Spec& spec, uint64_t earlier,
              std::unique_ptr<const TileSource> before)
      : SamplerContext(step, target),
        spec_(spec),
        earlier_(earlier),
        before_(std::move(before)),
        words_(target.scalar_count) {}

  // The tensor so far, in groups of kGroupScalars.
  std::unique_ptr<const TileSource> TakeSource() { return std::move(before_); }

  std::unique_ptr<const Planes> OwnPlanes(StepPlanes kind) const {
    return MakePlanes(*spec_.engine, spec_.seed,
                      absl::MakeUint128(spec_.stream, spec_.counter_offset),
                      FirstPlaneOf(kind, earlier_));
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
  const Spec& spec_;
  uint64_t earlier_;
  std::unique_ptr<const TileSource> before_;
  absl::uint128 words_;
};

// Each checks its parameters and makes a source.
StepOr NewSprinkleStep(StepContext& context);
StepOr NewSignedStep(StepContext& context);
StepOr NewRoundStep(StepContext& context);
StepOr NewTrilStep(StepContext& context);
StepOr NewTriuStep(StepContext& context);
StepOr NewSymmetricStep(StepContext& context);
StepOr NewSparseStep(StepContext& context);
StepOr NewPadStep(StepContext& context);

// S<T>, where T is the unsigned integer as large as a scalar.
template <template <class> class S, class... Args>
std::unique_ptr<const TileSource> ForScalarBits(StepContext& context, Args&&... args) {
  return WithUnsigned(
      context.scalar().size(), [&]<class T>(T) -> std::unique_ptr<const TileSource> {
        return std::make_unique<S<T>>(context.TakeSource(), std::forward<Args>(args)...);
      });
}

}  // namespace tensorwell::internal
