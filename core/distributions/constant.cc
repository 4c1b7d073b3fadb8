#include <array>
#include <cstring>

#include "tensorwell/core/distributions/distributions.h"

namespace tensorwell::internal {
namespace {

class ConstantSampler final : public Sampler {
 public:
  // `real` is one scalar. A complex element's other half is 0.
  ConstantSampler(uint64_t real, DType dtype)
      : Sampler(1), group_bytes_(kGroupScalars * dtype.scalar().size()) {
    for (size_t at = 0; at < pattern_.size(); at += dtype.size()) {
      std::memcpy(&pattern_[at], &real, dtype.scalar().size());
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

class TableSampler final : public Sampler {
 public:
  TableSampler(std::vector<uint64_t> table, IndexMap index, DType dtype)
      : Sampler(2), table_(std::move(table)), index_(std::move(index)), dtype_(dtype) {}

  uint64_t memory_bytes() const override { return table_.size() * sizeof(uint64_t); }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = tile.padded_count() * kGroupScalars;
    alignas(64) uint64_t values[kTileScalars];
    index_.Load(tile, [table = table_.data()](uint64_t i) { return table[i]; }, values);
    for (size_t i = 1; dtype_.is_complex() && i < count; i += 2) values[i] = 0;
    WriteIntegers(values, count, 0, dtype_.scalar().size(), out);
  }

 private:
  std::vector<uint64_t> table_;
  IndexMap index_;
  DType dtype_;
};

SamplerOr NewConstantSampler(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(!dtype.is_string(), "bool or a numeric dtype"));
  TW_ASSIGN_OR_RETURN(const Value* value, context.arguments().Get("value"));
  if (context.IsOperand("value")) {
    TW_ASSIGN_OR_RETURN(const Input literals, context.LiteralTensor("value"));
    TW_ASSIGN_OR_RETURN(Input each, context.ForEachScalar("value", Converted(literals, dtype)));
    return context.Result(std::move(each));
  }
  if (const auto* tensor = std::get_if<ParameterTensor>(value)) {
    TW_ASSIGN_OR_RETURN(IndexMap index, context.IndexInto("value", tensor->shape()));
    TW_ASSIGN_OR_RETURN(std::vector<uint64_t> table, context.Literals("value", *tensor));
    return std::make_unique<TableSampler>(std::move(table), std::move(index), dtype);
  }
  TW_ASSIGN_OR_RETURN(const uint64_t bits, context.Literal("value"));
  return std::make_unique<ConstantSampler>(bits, dtype);
}

}  // namespace

constexpr Parameter kConstantParameters[] = {
    {"value", Parameter::kExactOrTensor, Parameter::kPositional, "", {"fill_value", "val"}}};

extern constexpr DistributionRow kConstantDistribution = {
    .name = "constant",
    .parameters = kConstantParameters,
    .summary = "One value everywhere, which may be nan or inf; or a tensor of them.",
    .make = NewConstantSampler,
    .uses_counters = false,
    .magnitude = [](const Call& call) -> Magnitude { return GreatestFinite(call, "value"); },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
