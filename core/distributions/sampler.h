#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/distributions/broadcast.h"
#include "tensorwell/core/engines/planes.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/status.h"

// What a distribution's file is made of: a Sampler, a function that reads a SamplerContext and
// makes one, and a DistributionRow (row.h).
namespace tensorwell::internal {

class Sampler : public Elementwise {
 public:
  using Elementwise::Elementwise;

  bool needs_masks() const override { return reads_others(); }

  // How many words of each plane a tensor of this many scalars uses.
  virtual absl::uint128 CountWords(uint64_t scalars) const { return scalars; }

  // Whether it writes random bits above those of a scalar that has fewer than 8.
  virtual bool sets_every_bit() const { return false; }

  // Called once, before any Sample.
  virtual void Attach(std::unique_ptr<const Planes> planes) { planes_ = std::move(planes); }

 protected:
  const Planes& planes() const { return *planes_; }

 private:
  std::unique_ptr<const Planes> planes_;
};

using SamplerOr = absl::StatusOr<std::unique_ptr<Sampler>>;

// A sampler that reworks what another makes from the same words.
class SamplerWrapper : public Sampler {
 public:
  SamplerWrapper(std::unique_ptr<Sampler> inner, uint64_t work)
      : Sampler(work), inner_(std::move(inner)) {}

  bool needs_masks() const final { return inner_->needs_masks(); }
  double Work(const Demand& demand) const final {
    return Sampler::Work(demand) + inner_->Work(demand);
  }
  size_t group_scalars() const final { return inner_->group_scalars(); }
  uint64_t memory_bytes() const final { return inner_->memory_bytes(); }
  absl::uint128 CountWords(uint64_t scalars) const final { return inner_->CountWords(scalars); }
  void Attach(std::unique_ptr<const Planes> planes) override { inner_->Attach(std::move(planes)); }

 protected:
  const Sampler& inner() const { return *inner_; }

 private:
  std::unique_ptr<Sampler> inner_;
};

// The values that a parameter may take. NaN is in none.
struct Domain {
  double low;
  double high;
  std::string_view requirement;  // "it must be positive and finite"

  bool Contains(double value) const { return value >= low && value <= high; }
};

inline constexpr Domain kFinite{-kGreatestDouble, kGreatestDouble, "it must be finite"};
inline constexpr Domain kNotNegative{0, kGreatestDouble, "it must be finite, and 0 or more"};
inline constexpr Domain kPositive{0x1p-1074, kGreatestDouble, "it must be finite, and above 0"};
inline constexpr Domain kProbability{0, 1, "it must be from 0 to 1"};

// A spec's operands, compiled and sliced, by the address of each one's own spec.
using OperandInputs = std::map<const Spec*, Input>;

// The tensor that a distribution makes. That is the spec's, unless it is then packed or quantised.
struct Target {
  DType dtype;
  Shape shape;
  uint64_t scalar_count;
  uint64_t seed;
  Engine engine = Engine::kPhilox4x32;
  absl::uint128 counter = 0;
  const OperandInputs* operands = nullptr;
};

// A spec's distribution or step, being checked. Reading a parameter validates it and records its
// default.
class SamplerContext {
 public:
  SamplerContext(Call& call, const Target& target)
      : arguments_(call), dtype_(target.dtype), target_(target) {}

  // The same call, for a tensor of another dtype with as many scalars.
  SamplerContext As(DType dtype) const {
    SamplerContext other = *this;
    other.dtype_ = dtype;
    return other;
  }

  Arguments& arguments() { return arguments_; }
  const std::string& call_name() const { return arguments_.call_name(); }
  DType dtype() const { return dtype_; }
  DType scalar() const { return dtype_.scalar(); }
  uint64_t scalar_count() const { return target_.scalar_count; }
  const Shape& shape() const { return target_.shape; }
  uint64_t seed() const { return target_.seed; }
  std::unique_ptr<const Planes> NewPlanes(uint64_t first_plane = 0) const {
    return MakePlanes(target_.engine, target_.seed, target_.counter, first_plane);
  }

  // Whether the working type is float32. Parameters must then fit it, and are rounded to it.
  bool single() const { return !keep_doubles_ && scalar().is_real_float() && scalar().size() < 8; }
  void KeepFloat64Parameters() { keep_doubles_ = true; }
  double Round(double parameter) const { return single() ? RoundParameter(parameter) : parameter; }

  // Refuses the dtype unless `allowed`. `wanted` is as in "an integer dtype".
  absl::Status RequireDType(bool allowed, std::string_view wanted) const;
  absl::Status RequireFloatDType() const;

  // Refuses a dtype that is no integer or real float. The greatest count that it holds, up to
  // `limit`.
  absl::StatusOr<double> GreatestCount(double limit) const;

  // Refuses a dtype that lacks any whole number from 0 to `greatest`. `what` is as in "an index".
  absl::Status RequireWholeNumbersUpTo(absl::int128 greatest, std::string_view what) const;

  // Refuses a shape with fewer axes.
  absl::Status RequireAxes(size_t count) const;
  absl::Status RequireAxes(std::string_view name, const Input& input, size_t count) const;

  // The argument `axis`, which may count from the end. A shape with no axis is taken as [1].
  absl::StatusOr<AxisWalk> Axis(std::optional<Number> fallback = {});

  // The same, as an index into a shape of this rank.
  absl::StatusOr<size_t> AxisOf(size_t rank, std::optional<Number> fallback);

  // As given, not rounded.
  absl::StatusOr<double> Real(std::string_view name, const Domain& domain,
                              std::optional<Number> fallback = {});

  // A number or a tensor. A bad element is refused by its index.
  absl::StatusOr<Broadcast> PerElement(std::string_view name, const Domain& domain,
                                       std::optional<Number> fallback = {});
  ElementRule RuleFor(const Domain& domain) const;
  absl::Status CheckElements(std::string_view name, const ParameterTensor& tensor,
                             const ElementRule& rule) const;
  absl::Status RefuseElement(std::string_view name, const ParameterTensor& tensor, size_t index,
                             std::string_view requirement) const;

  bool IsOperand(std::string_view name) const;

  // An operand, a list or a number, converted to `dtype` unless that is left out.
  absl::StatusOr<Input> Tensor(std::string_view name, std::optional<DType> dtype = {});
  absl::StatusOr<Input> Tensor(const Argument& argument, std::optional<DType> dtype = {}) const;

  // As it is, if that is real. A list or a number is held to the rule now, and an operand as it is
  // read.
  absl::StatusOr<Input> RealTensor(std::string_view name, std::optional<ElementRule> rule = {});

  // Refuses a list whose values may have been rounded, where the dtype could have held them.
  absl::Status CheckExactlyListed(const Argument& argument) const;
  absl::Status CheckExactlyListed(std::string_view name) const;

  // Broadcast to the shape. With a real input, both parts of a complex element take one value.
  absl::StatusOr<Input> ForEachScalar(std::string_view name, Input input) const;

  // An argument for a message, with its tensor's name if it has one: `x ($lens)`.
  std::string Describe(std::string_view name) const;

  // The distribution whose values are those of `input`, which must have the shape.
  SamplerOr Result(Input input) const;

  // For a parameter whose axes are these.
  absl::StatusOr<IndexMap> IndexInto(std::string_view name, std::span<const int64_t> axes) const;

  // The bits of a scalar that is given as it is. docs/spec/stream.md defines literals.
  absl::StatusOr<uint64_t> Literal(std::string_view name, std::optional<Number> fallback = {});
  absl::StatusOr<std::vector<uint64_t>> Literals(std::string_view name,
                                                 const ParameterTensor& tensor) const;
  // A tensor of them, in the dtype's scalars.
  absl::StatusOr<Input> LiteralTensor(std::string_view name);

  // How far from 0 the bounds of a float's range may lie.
  double BoundLimit() const;

  // The dtype's values in [low, high), for bounds that must lie within that.
  absl::StatusOr<FloatRange> HalfOpenRange(double low, double high) const;
  absl::Status RefuseEmptyRange(double low, double high, char closing_bracket) const;

 private:
  ElementRule LiteralRule() const;

  Arguments arguments_;
  DType dtype_;
  const Target& target_;
  bool keep_doubles_ = false;
};

// S<float> or S<double>, by the working type.
template <template <class> class S, class... Args>
std::unique_ptr<Sampler> ForWorkingType(const SamplerContext& context, Args&&... args) {
  if (context.single()) return std::make_unique<S<float>>(std::forward<Args>(args)...);
  return std::make_unique<S<double>>(std::forward<Args>(args)...);
}

}  // namespace tensorwell::internal
