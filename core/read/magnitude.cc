#include "tensorwell/core/read/magnitude.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/kernel/conversion.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/steps/pipeline.h"

namespace tensorwell::internal {
namespace {

// Passes a read's questions on to this thread's CancellationScope.
class ScopedCancellation final : public Cancellation, Cancellation::Observer {
 public:
  ScopedCancellation() { set_observer(this); }

 private:
  void OnCheck() override {
    if (!poll_.Step(kTileScalars).ok()) Cancel();
  }

  CancellationPoll poll_;
};

// An operand's least and greatest finite values, which give the bound that its array would. Where
// they cannot be found, they are as far apart as they could be.
absl::StatusOr<std::vector<double>> FindExtremes(const Spec& own, const Window& window) {
  constexpr uint64_t kMostMeasured = uint64_t{1} << 28;
  const auto within = [](double bound) { return std::vector{-bound, bound}; };
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(own));
  const absl::StatusOr<Reader> reader = generator.Open(window);
  if (!reader.ok() || own.dtype != own.dtype.scalar()) return within(kGreatestDouble);
  if (reader->element_count() > kMostMeasured) {
    if (own.dtype != DType::kFloat32 || own.profile) return within(kGreatestDouble);
    TW_ASSIGN_OR_RETURN(const Magnitude bound, MagnitudeOf(generator.spec()));
    return within(bound.value_or(kGreatestDouble));
  }
  std::vector<double> extremes = within(-kGreatestDouble);
  alignas(64) std::byte scalars[kTileScalars * sizeof(double)] = {};
  alignas(64) double values[kTileScalars];
  ScopedCancellation cancellation;
  for (uint64_t first = 0; first < reader->element_count(); first += kTileScalars) {
    const size_t count = std::min<uint64_t>(reader->element_count() - first, kTileScalars);
    absl::Status filled =
        reader->Fill(first, std::span(scalars, count * own.dtype.size()), &cancellation);
    if (absl::IsCancelled(filled)) return filled;
    if (!filled.ok()) return within(kGreatestDouble);
    ConvertScalars(scalars, own.dtype, kTileScalars, DType::kFloat64,
                   reinterpret_cast<std::byte*>(values));
    for (const double value : std::span(values, count)) {
      if (!std::isfinite(value)) continue;
      extremes[0] = std::min(extremes[0], value);
      extremes[1] = std::max(extremes[1], value);
    }
  }
  return extremes[0] <= extremes[1] ? extremes : within(0);
}

}  // namespace

absl::StatusOr<Magnitude> MagnitudeOf(const Spec& spec) {
  Distribution listed = *spec.distribution;
  for (size_t index = 0; index <= listed.steps.size(); ++index) {
    Call& call = index == 0 ? listed : listed.steps[index - 1];
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      const auto* operand = std::get_if<Operand>(&call.arguments[i].value);
      if (operand == nullptr) continue;
      TW_ASSIGN_OR_RETURN(std::vector<double> extremes,
                          FindExtremes(Standalone(spec, index, i), operand->window()));
      call.arguments[i].value = ParameterTensor(std::move(extremes));
    }
  }
  const Magnitude bound = MagnitudeBound(listed);
  return HasOperands(spec) && bound > GreatestFloat(DType::kFloat32) ? std::nullopt : bound;
}

}  // namespace tensorwell::internal
