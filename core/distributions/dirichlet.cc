#include <algorithm>
#include <numeric>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/kernel/memo.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/distributions/dirichlet.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/distributions/gamma-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

// Gamma variates over their row's sum. With a tiny alpha they all underflow, so each is kept as a
// lifted variate and the logarithm of its drop, and only the drops' ratios are applied.
template <class W>
class DirichletSampler final : public Sampler {
 public:
  DirichletSampler(Broadcast alpha, uint64_t length, uint64_t count, DType dtype)
      : Sampler(40 * kWordsPerDraw<W> + (alpha.least() < 1 ? 60 : 0)),
        alpha_(std::move(alpha)),
        length_(length),
        count_(count),
        range_(FloatRange::Finite(dtype)),
        rows_(count / std::max<uint64_t>(length, 1)) {
    DependOn(alpha_.operand(), 2);
  }

  double Work(const Demand& demand) const override {
    const double surveyed = demand.runs * static_cast<double>(length_);
    return Sampler::Work({demand.scalars + surveyed, demand.runs, demand.in_order});
  }
  uint64_t memory_bytes() const override { return Sampler::memory_bytes() + rows_.memory_bytes(); }

  void Sample(const Tile& tile, std::byte* out) const override {
    HWY_ALIGN double values[kTileScalars];
    HWY_ALIGN double sums[kTileScalars];
    std::fill_n(sums, PaddedScalars(tile), 1.0);
    const LoadedOnce alpha(alpha_, tile);
    LogDrops(*alpha, tile, values);
    ForEachPiece(tile, [&](const RowPiece& piece) {
      if (!drops() && piece.count == length_) return;
      const std::span<double> logs(values + piece.at, piece.count);
      const auto [greatest, sum] = piece.count == length_ ? Memo::Value{std::ranges::max(logs), 0}
                                                          : SurveyRow(piece.row, tile.cancellation);
      for (double& drop : logs) drop -= greatest;
      sums[piece.at] = sum;
    });
    ToVariates(*alpha, tile, values);
    ForEachPiece(tile, [&](const RowPiece& piece) {
      const double* first = values + piece.at;
      std::fill_n(sums + piece.at, piece.count,
                  piece.count == length_ ? std::accumulate(first, first + piece.count, 0.0)
                                         : sums[piece.at]);
    });
    Tabulate(PaddedScalars(tile), values,
             [&](size_t i) TW_INLINE_LAMBDA { return Load(values + i) / Load(sums + i); });
    WriteFloats(values, PaddedScalars(tile), range_, out);
  }

 private:
  bool drops() const { return alpha_.least() < 1; }

  // An operand gives no alpha for a scalar that is not wanted.
  template <class Visit>
  void ForEachPiece(const Tile& tile, const Visit& visit) const {
    if (needs_masks()) return ForEachWantedRowPiece(tile, length_, visit);
    ForEachRowPiece(tile, count_, length_, visit);
  }

  void LogDrops(const Broadcast& alphas, const Tile& tile, double* out) const {
    if (!drops()) {
      std::fill_n(out, PaddedScalars(tile), 0.0);
      return;
    }
    const TileDraws<double> draws(planes(), 0, tile);
    const TileParameter<double> alpha(alphas, tile);
    Tabulate(PaddedScalars(tile), out, [&](size_t i) TW_INLINE_LAMBDA {
      return LogOfDrop(draws.At(i), alpha.At(i)) / alpha.At(i);
    });
  }

  // From the logarithms of the drops to apply.
  void ToVariates(const Broadcast& alphas, const Tile& tile, double* values) const {
    HWY_ALIGN W lifted[kTileScalars];
    SampleLiftedGamma(planes(), 1, 3, alphas, tile, lifted);
    Tabulate(PaddedScalars(tile), values, [&](size_t i) TW_INLINE_LAMBDA {
      const auto variate = LoadWidened<double>(lifted + i);
      return drops() ? variate * Exp(Load(values + i)) : variate;
    });
  }

  // The row's greatest drop and its sum, for a tile that holds only part of it.
  Memo::Value SurveyRow(uint64_t row, const Cancellation* cancellation) const {
    if (const auto known = rows_.Find(row)) return *known;
    HWY_ALIGN double values[kTileScalars];
    const auto each_part = [&](const auto& visit) {
      const uint64_t end = (row + 1) * length_;
      for (uint64_t first = row * length_; first < end && !IsCancelled(cancellation);) {
        const RunTile run(first, end - first, kGroupScalars, cancellation);
        const LoadedOnce alpha(alpha_, run.tile);
        LogDrops(*alpha, run.tile, values);
        visit(*alpha, run.tile, std::span(values + run.skipped, run.taken));
        first += run.taken;
      }
    };
    double greatest = drops() ? -kGreatestDouble : 0;
    if (drops()) {
      each_part([&](const Broadcast&, const Tile&, std::span<double> part) {
        greatest = std::max(greatest, std::ranges::max(part));
      });
    }
    double sum = 0;
    each_part([&](const Broadcast& alpha, const Tile& tile, std::span<double> part) {
      for (double& drop : part) drop -= greatest;
      ToVariates(alpha, tile, values);
      sum = std::accumulate(part.begin(), part.end(), sum);
    });
    if (IsCancelled(cancellation)) return {0, 1};
    rows_.Offer(row, {greatest, sum});
    return {greatest, sum};
  }

  Broadcast alpha_;
  uint64_t length_;
  uint64_t count_;
  FloatRange range_;
  Memo rows_;
};

SamplerOr MakeDirichlet(SamplerContext& context) {
  // No drop and no row's sum can then overflow.
  constexpr Domain kAlpha{1e-250, 1e250, "it must be from 1e-250 to 1e250"};
  TW_RETURN_IF_ERROR(context.RequireDType(context.dtype().is_real_float(), "a real float dtype"));
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  TW_ASSIGN_OR_RETURN(Broadcast alpha, context.PerElement("alpha", kAlpha));
  return ForWorkingType<DirichletSampler>(context, std::move(alpha),
                                          static_cast<uint64_t>(context.shape().back()),
                                          context.scalar_count(), context.dtype());
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeDirichlet);

constexpr Parameter kDirichletParameters[] = {
    {"alpha", Parameter::kRealOrTensor, Parameter::kPositional, "", {"concentration"}}};

extern constexpr DistributionRow kDirichletDistribution = {
    .name = "dirichlet",
    .parameters = kDirichletParameters,
    .summary = "Rows that sum to 1.",
    .make = [](SamplerContext& context) { return HWY_DYNAMIC_DISPATCH(MakeDirichlet)(context); },
    .uses_counters = true,
    .magnitude = [](const Call&) -> Magnitude { return 1; },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
#endif
