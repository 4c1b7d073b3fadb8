#include <string>
#include <variant>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

// Keeps to the words that it already has.
class LengthsSampler final : public SamplerWrapper {
 public:
  explicit LengthsSampler(std::unique_ptr<Sampler> uniform)
      : SamplerWrapper(std::move(uniform), 0) {}

  void Attach(std::unique_ptr<const Planes> /*planes*/) override {}
  void Sample(const Tile& tile, std::byte* out) const override { inner().Sample(tile, out); }
};

SamplerOr NewLengthsSampler(SamplerContext& context) {
  const DType dtype = context.dtype();
  Arguments& arguments = context.arguments();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "an integer dtype"));
  TW_RETURN_IF_ERROR(arguments.Get("name").status());
  TW_ASSIGN_OR_RETURN(const absl::int128 greatest,
                      arguments.Integer("max", 0, GreatestInteger(dtype)));
  TW_ASSIGN_OR_RETURN(const absl::int128 least, arguments.Integer("min", 0, greatest, 1));
  return NewLengths(context.seed(), arguments.Word("name", ""), absl::Int128Low64(least),
                    absl::Int128Low64(greatest), dtype);
}

}  // namespace

SamplerOr NewLengths(uint64_t seed, std::string_view name, uint64_t least, uint64_t greatest,
                     DType dtype) {
  Distribution range{"uniform", {{"low", least}, {"high", Number(absl::int128(greatest) + 1)}}};
  const Target target{.dtype = dtype, .shape = {}, .scalar_count = 1, .seed = seed};
  SamplerContext context(range, target);
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Sampler> uniform, NewUniformIntegerSampler(context));
  uniform->Attach(MakePlanes(Engine::kPhilox4x32, seed, absl::MakeUint128(StreamForName(name), 0),
                             FirstPlaneOf(kLengthsPlaneGroup, 0)));
  return std::make_unique<LengthsSampler>(std::move(uniform));
}

constexpr Parameter kLengthsParameters[] = {
    {"name", Parameter::kName},
    {"max", Parameter::kExact},
    {"min", Parameter::kExact, Parameter::kPositional, "1"}};

extern constexpr DistributionRow kLengthsDistribution = {
    .name = "lengths",
    .parameters = kLengthsParameters,
    .summary = "The lengths that pad(lengths=name) gives to rows of max elements.",
    .make = NewLengthsSampler,
    .uses_counters = false,
    .magnitude = nullptr,
    .lengths = [](const Call& call, const Shape& shape) -> std::optional<SharedLengths> {
      return SharedLengths{std::get<std::string>(*call.Find("name")), WholeOf(call, "min"),
                           WholeOf(call, "max"), shape};
    },
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
