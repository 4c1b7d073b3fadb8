#include <algorithm>
#include <variant>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/distributions/alias_table.h"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/distributions/weights.h"
#include "tensorwell/core/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/categorical.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/draws-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// The alias tables of several lists of weights, end to end.
struct Lists {
  AliasTable table;
  std::vector<uint64_t> starts = {0};  // Each list's first column, and then the end.

  // `most_columns` is of all the lists together. Growing by steps would copy them between polls.
  void Add(AliasTable next, size_t most_columns) {
    if (starts.size() == 1) {
      table = std::move(next);
    } else {
      table.limits.reserve(most_columns);
      table.indices.reserve(most_columns);
      table.limits.insert(table.limits.end(), next.limits.begin(), next.limits.end());
      table.indices.insert(table.indices.end(), next.indices.begin(), next.indices.end());
    }
    starts.push_back(table.limits.size());
  }
};

class CategoricalSampler final : public Sampler {
 public:
  // `index` picks each scalar's list. With `literals`, an index stands for that literal.
  CategoricalSampler(Lists lists, IndexMap index, std::vector<uint64_t> literals, DType dtype)
      : Sampler(lists.starts.back() > 1U << 16 ? 40 : 8),  // A large table misses the cache.
        lists_(std::move(lists)),
        index_(std::move(index)),
        literals_(std::move(literals)),
        bytes_(dtype.scalar().size()) {}

  uint64_t memory_bytes() const override {
    return (lists_.table.limits.capacity() + lists_.table.indices.capacity() +
            lists_.starts.capacity() + literals_.capacity()) *
           sizeof(uint64_t);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const Tag<uint64_t> d;
    const size_t count = PaddedScalars(tile);
    const TileDraws<uint64_t> draws(planes(), 0, tile);
    const uint64_t* starts = lists_.starts.data();
    HWY_ALIGN uint64_t values[kTileScalars];
    if (lists_.starts.size() == 2) {
      const auto columns = hn::Set(d, starts[1]);
      for (size_t i = 0; i < count; i += hn::Lanes(d))
        Store(Pick(draws.At(i), hn::Zero(d), columns), values + i);
    } else {
      index_.Load(tile, [](uint64_t list) { return list; }, values);
      for (size_t i = 0; i < count; i += hn::Lanes(d)) {
        const auto list = As<int64_t>(Load(values + i));
        const auto first = hn::GatherIndex(d, starts, list);
        Store(Pick(draws.At(i), first, hn::GatherIndex(d, starts + 1, list) - first), values + i);
      }
    }
    for (size_t i = 0; !literals_.empty() && i < count; i += hn::Lanes(d)) {
      Store(hn::GatherIndex(d, literals_.data(), As<int64_t>(Load(values + i))), values + i);
    }
    WriteIntegers(values, count, 0, bytes_, out);
  }

 private:
  // The high half of draw * columns picks a column, and the low half one of its two indices.
  HWY_INLINE Vec<uint64_t> Pick(WideDraw draw, Vec<uint64_t> first, Vec<uint64_t> columns) const {
    const Tag<uint64_t> d;
    const WideProduct product = MultiplyWide(draw.Joined(), columns);
    const auto column = As<int64_t>(first + product.high);
    const auto indices = hn::GatherIndex(d, lists_.table.indices.data(), column);
    const auto own = product.low < hn::GatherIndex(d, lists_.table.limits.data(), column);
    return hn::IfThenElse(own, indices & hn::Set(d, UINT32_MAX), hn::ShiftRight<32>(indices));
  }

  Lists lists_;
  IndexMap index_;
  std::vector<uint64_t> literals_;
  size_t bytes_;
};

// `name` is "weights" or "logits".
absl::StatusOr<Lists> ReadLists(SamplerContext& context, std::string_view name,
                                const ParameterTensor& tensor) {
  TW_RETURN_IF_ERROR(context.CheckElements(name, tensor, WeightRule(name)));
  const auto list_axes = std::span(tensor.shape()).first(tensor.shape().size() - 1);
  const auto length = static_cast<size_t>(tensor.shape().back());
  TW_ASSIGN_OR_RETURN(const uint64_t count, CountElements(list_axes));
  Lists lists;
  for (uint64_t i = 0; i < count; ++i) {
    TW_ASSIGN_OR_RETURN(AliasTable table,
                        TableOfList(context.arguments().call_name(), name, list_axes, i,
                                    tensor.values().subspan(i * length, length)));
    lists.Add(std::move(table), tensor.values().size());
  }
  return lists;
}

SamplerOr MakeCategorical(SamplerContext& context) {
  const DType dtype = context.dtype();
  TW_RETURN_IF_ERROR(context.RequireDType(dtype.is_integer(), "an integer dtype"));
  const std::string_view name = context.arguments().Has("logits") ? "logits" : "weights";
  if (name == "logits" && context.arguments().Has("weights")) {
    return Invalid("categorical: weights and logits say the same thing; give only one");
  }
  TW_ASSIGN_OR_RETURN(const Input given, context.RealTensor(name));
  const Shape shape = given.shape.empty() ? Shape{1} : given.shape;
  const absl::int128 most = std::min<absl::int128>(GreatestInteger(dtype), UINT32_MAX) + 1;
  if (shape.back() > most) {
    return Invalid("categorical: %s has %d values, but dtype %s can take %d; use a wider one", name,
                   shape.back(), dtype.name(), most);
  }
  TW_ASSIGN_OR_RETURN(IndexMap index,
                      context.IndexInto(context.Describe(name) + ", without its last axis,",
                                        std::span(shape).first(shape.size() - 1)));
  if (context.IsOperand(name)) {
    TW_ASSIGN_OR_RETURN(Input indices, WeightedIndices(context, name, std::move(index)));
    return context.Result(std::move(indices));
  }
  const auto& tensor = std::get<ParameterTensor>(*context.arguments().Find(name));
  TW_ASSIGN_OR_RETURN(Lists lists, ReadLists(context, name, tensor));
  return std::make_unique<CategoricalSampler>(std::move(lists), std::move(index),
                                              std::vector<uint64_t>(), dtype);
}

absl::StatusOr<ParameterTensor> WeightsOfChoice(const ListedChoice& choice) {
  if (choice.weights) return *choice.weights;
  TW_ASSIGN_OR_RETURN(std::vector<double> ones,
                      MapValues<double>(choice.values.values(), [](double) { return 1.0; }));
  return ParameterTensor(std::move(ones));
}

SamplerOr MakeChoice(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireDType(!context.dtype().is_string(), "bool or a numeric dtype"));
  if (context.IsOperand("values") || context.IsOperand("weights"))
    return NewChoiceOfOperands(context);
  TW_ASSIGN_OR_RETURN(const ListedChoice choice, ReadListedChoice(context.arguments()));
  TW_ASSIGN_OR_RETURN(std::vector<uint64_t> literals, context.Literals("values", choice.values));
  TW_ASSIGN_OR_RETURN(const ParameterTensor weights, WeightsOfChoice(choice));
  TW_ASSIGN_OR_RETURN(Lists lists, ReadLists(context, "weights", weights));
  return std::make_unique<CategoricalSampler>(std::move(lists), IndexMap(), std::move(literals),
                                              context.dtype());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeCategorical);
HWY_EXPORT(MakeChoice);

constexpr Parameter kCategoricalParameters[] = {
    {"weights", Parameter::kTensor, Parameter::kPositional, "", {"p", "probs"}},
    {"logits", Parameter::kTensor, Parameter::kNamed, "none"},
};

extern constexpr DistributionRow kCategoricalDistribution = {
    .name = "categorical",
    .parameters = kCategoricalParameters,
    .summary = "Index i, with probability in proportion to weights[i].",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeCategorical)(context); },
    .uses_counters = true,
    .magnitude = nullptr,
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

constexpr Parameter kChoiceParameters[] = {
    {"values", Parameter::kTensor, Parameter::kPositional, "", {"a"}},
    {"weights", Parameter::kTensor, Parameter::kPositional, "even", {"p"}},
};

extern constexpr DistributionRow kChoiceDistribution = {
    .name = "choice",
    .parameters = kChoiceParameters,
    .summary = "One of the values, which may be nan, inf or -0.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeChoice)(context); },
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude { return GreatestFinite(call, "values"); },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif
