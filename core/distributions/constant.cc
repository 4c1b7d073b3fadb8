#include <array>
#include <cstring>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/scalar.h"

namespace tensorwell::internal {
namespace {

class ConstantSampler final : public Sampler {
 public:
  // `real` is one scalar. A complex element's other half is 0.
  ConstantSampler(const std::byte* real, DType dtype)
      : Sampler(1), group_bytes_(kGroupScalars * dtype.scalar().size()) {
    for (size_t at = 0; at < pattern_.size(); at += dtype.size()) {
      std::memcpy(&pattern_[at], real, dtype.scalar().size());
    }
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const Pattern pattern = pattern_;
    for (size_t at = 0; at < tile.padded_count() * group_bytes_; at += pattern.size()) {
      std::memcpy(out + at, pattern.data(), pattern.size());
    }
  }

 private:
  using Pattern = std::array<std::byte, kGroupPadding * kGroupScalars>;

  size_t group_bytes_;
  Pattern pattern_ = {};
};

}  // namespace

SamplerOr NewConstantSampler(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(!dtype.is_string(), "bool or a numeric dtype"));
  constexpr size_t kPadded = 16;
  alignas(double) std::array<std::byte, kPadded * sizeof(double)> bytes;
  if (context.scalar().is_real_float()) {
    TW_ASSIGN_OR_RETURN(const double value, context.Real("value", kFinite));
    const std::array<double, kPadded> values = {value};
    WriteFloats(values.data(), 1, FloatRange::Finite(context.scalar()), bytes.data());
  } else {
    const absl::StatusOr<absl::int128> value =
        context.arguments().Integer("value", LeastInteger(dtype), GreatestInteger(dtype));
    if (!value.ok()) return Annotate(value.status(), dtype.name());
    const uint64_t bits = absl::Int128Low64(*value);
    std::memcpy(bytes.data(), &bits, sizeof(bits));
  }
  return std::make_unique<ConstantSampler>(bytes.data(), dtype);
}

}  // namespace tensorwell::internal
