#include "tensorwell/core/distributions/weights.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/element/words.h"
#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/operands/row_cache.h"
#include "tensorwell/core/operands/row_source.h"

namespace tensorwell::internal {
namespace {

// Draws one of `choices` indices for each scalar: by its list of weights, or evenly without any.
class IndexDraws final : public TileSource {
 public:
  IndexDraws(const SamplerContext& context, std::string_view name, std::optional<Input> weights,
             uint64_t choices, IndexMap lists)
      : call_(context.call_name()),
        name_(name),
        planes_(context.NewPlanes()),
        weights_(std::move(weights)),
        choices_(choices),
        list_count_(weights_ ? weights_->scalar_count() / choices : 0),
        lists_(std::move(lists)),
        tables_(NewCache()) {}

  double Work(const Demand& demand) const override {
    if (!weights_) return 16 * demand.scalars;
    const bool in_order = demand.in_order && lists_.in_order();
    const Demand uses = lists_.inner().stride == 0 ? demand : Demand{0, demand.scalars};
    const double made = RowsToMake({uses.scalars, uses.runs, in_order}, lists_.inner().size,
                                   list_count_, tables_.holds_all());
    const double weights = made * static_cast<double>(choices_);
    return (lists_.inner().stride == 0 ? 60 : 400) * demand.scalars + 1500 * made + 150 * weights +
           weights_->source->Work({weights + 32 * made, made, in_order});
  }

  uint64_t memory_bytes() const override {
    return tables_.memory_bytes() + (weights_ ? weights_->source->memory_bytes() : 0);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    auto* indices = reinterpret_cast<uint64_t*>(out);
    lists_.Load(tile, std::identity(), indices);
    alignas(64) uint32_t words[2][kTileScalars];
    for (const uint64_t plane : {0U, 1U}) planes_->Read(plane, tile, words[plane]);
    std::shared_ptr<const AliasTable> table;
    uint64_t list = 0;
    ForEachWantedRun(tile, [&](size_t at, uint64_t /*first*/, size_t count) {
      for (size_t i = at; i < at + count; ++i) {
        if (weights_ && (table == nullptr || list != indices[i])) {
          list = indices[i];
          table.reset();
          table = tables_.Get(list, tile.cancellation,
                              [&] { return MakeTable(list, tile.cancellation); });
        }
        const absl::uint128 product = absl::uint128(Join32(words[0][i], words[1][i])) *
                                      (table ? table->limits.size() : choices_);
        const uint64_t column = absl::Uint128High64(product);
        if (table == nullptr) {
          indices[i] = column;
        } else {
          const bool own = absl::Uint128Low64(product) < table->limits[column];
          indices[i] = table->indices[column] >> (own ? 0 : 32) & UINT32_MAX;
        }
      }
    });
  }

 private:
  static constexpr uint64_t kBytesPerWeight = 48;

  // Lists that the tensor goes through again and again are all kept, as an array's are. A cache
  // with room for only some of them would miss every time.
  RowCache NewCache() const {
    constexpr uint64_t kMostBytes = uint64_t{4} << 30;
    const uint64_t bytes = kBytesPerWeight * choices_ + 256;
    if (lists_.in_order() || list_count_ > kMostBytes / bytes) return {list_count_, bytes};
    return {list_count_, bytes, UINT64_MAX, UINT64_MAX};
  }

  AliasTable MakeTable(uint64_t list, const Cancellation* cancellation) const {
    std::vector<double> weights(choices_);
    weights_->Read(list * choices_, choices_, cancellation, weights.data());
    const CancellationScope scope(cancellation);
    const std::span<const int64_t> shape = weights_->shape;
    absl::StatusOr<AliasTable> table =
        TableOfList(call_, name_, shape.first(shape.size() - 1), list, weights);
    ThrowIfError(table.status());
    return *std::move(table);
  }

  std::string call_;
  std::string name_;
  std::unique_ptr<const Planes> planes_;
  std::optional<Input> weights_;
  uint64_t choices_;
  uint64_t list_count_;
  IndexMap lists_;
  RowCache tables_;
};

// A number stands for a list of one.
Input AsLists(Input input) {
  if (input.shape.empty()) input.shape = {1};
  return input;
}

}  // namespace

ElementRule WeightRule(std::string_view name) {
  if (name != "logits")
    return {0, kGreatestDouble, false,
            [](double) { return std::string(kNotNegative.requirement); }};
  return {-kInfinity, kGreatestDouble, false, [](double) { return "it must be finite, or -inf"; }};
}

absl::StatusOr<AliasTable> TableOfList(std::string_view call, std::string_view name,
                                       std::span<const int64_t> list_axes, uint64_t index,
                                       std::span<const double> list) {
  const bool logits = name == "logits";
  const double nothing = logits ? -kInfinity : 0;
  const double greatest = list.empty() ? nothing : std::ranges::max(list);
  if (greatest == nothing) {
    return Invalid("%s: %s%s has no value above %s; give at least one", call, name,
                   list_axes.empty() ? "" : FormatShape(Unravel(index, list_axes)),
                   Number(nothing).ToString());
  }
  if (!logits) return MakeAliasTable(list);
  const auto weigh = [&](double logit) { return math::Exp(logit - greatest); };
  TW_ASSIGN_OR_RETURN(const std::vector<double> weights, MapValues<double>(list, weigh));
  return MakeAliasTable(weights);
}

absl::StatusOr<Input> WeightedIndices(SamplerContext& context, std::string_view name,
                                      IndexMap lists) {
  TW_ASSIGN_OR_RETURN(Input weights, context.RealTensor(name, WeightRule(name)));
  weights = Converted(AsLists(std::move(weights)), DType::kFloat64);
  const uint64_t choices = weights.row_length();
  if (choices == 0) return Invalid("%s has no values; give at least one", weights.label);
  return Input{
      std::make_shared<IndexDraws>(context, name, std::move(weights), choices, std::move(lists)),
      DType::kInt64, context.shape()};
}

absl::StatusOr<ListedChoice> ReadListedChoice(Arguments& arguments) {
  TW_ASSIGN_OR_RETURN(const Value* given, arguments.Get("values"));
  const auto& values = std::get<ParameterTensor>(*given);
  if (values.shape().size() != 1 || values.values().empty()) {
    return Invalid("choice: values has shape %s; give one flat list, with at least one",
                   FormatShape(values.shape()));
  }
  if (!arguments.Has("weights")) return ListedChoice{values};
  const auto& weights = std::get<ParameterTensor>(*arguments.Find("weights"));
  if (weights.shape() != values.shape()) {
    return Invalid("choice: weights has shape %s, but values has %s; give one weight for each",
                   FormatShape(weights.shape()), FormatShape(values.shape()));
  }
  return ListedChoice{values, weights};
}

SamplerOr NewChoiceOfOperands(SamplerContext& context) {
  TW_ASSIGN_OR_RETURN(Input values, context.LiteralTensor("values"));
  values = AsLists(std::move(values));
  if (values.shape.size() != 1 || values.row_length() == 0) {
    return Invalid("choice: %s has shape %s; give one flat list, with at least one",
                   context.Describe("values"), FormatShape(values.shape));
  }
  Input indices{nullptr, DType::kInt64, {}};
  if (context.arguments().Has("weights")) {
    TW_ASSIGN_OR_RETURN(const Input weights, context.Tensor("weights"));
    if (AsLists(weights).shape != values.shape || values.row_length() > uint64_t{1} << 32) {
      return Invalid(
          "choice: %s has shape %s, and %s has %s; give one weight for each value, up to 2^32",
          context.Describe("weights"), FormatShape(weights.shape), context.Describe("values"),
          FormatShape(values.shape));
    }
    TW_ASSIGN_OR_RETURN(indices, WeightedIndices(context, "weights", IndexMap()));
  } else {
    indices.source =
        std::make_shared<IndexDraws>(context, "", std::nullopt, values.row_length(), IndexMap());
  }
  // Each part of a complex number is chosen by itself.
  indices.shape = {static_cast<int64_t>(context.scalar_count())};
  return context.Result(
      {Taken(std::move(values), indices, 0).source, context.dtype(), context.shape()});
}

}  // namespace tensorwell::internal
