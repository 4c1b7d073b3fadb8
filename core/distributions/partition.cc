#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/element/words.h"
#include "tensorwell/core/operands/ordering.h"
#include "tensorwell/core/operands/row_source.h"

namespace tensorwell::internal {
namespace {

// A row is an order of `spare` units and of the bars between its parts. It draws the places of
// whichever are fewer, so a draw is new at least half the time.
class Partition {
 public:
  Partition(std::shared_ptr<const Planes> planes, uint64_t length, uint64_t spare, uint64_t least)
      : planes_(std::move(planes)),
        length_(length),
        least_(least),
        places_(spare + length - 1),
        draws_bars_(length - 1 <= spare),
        drawn_(std::min(length - 1, spare)) {}

  uint64_t drawn() const { return drawn_; }

  void Write(uint64_t first_row, size_t rows, const Cancellation* cancellation,
             uint64_t* out) const {
    std::vector<uint64_t> places;
    places.reserve(drawn_);
    for (uint64_t row = first_row; row < first_row + rows; ++row, out += length_) {
      Draw(row, cancellation, places, out);
      std::fill_n(out, length_, least_);
      if (draws_bars_) {
        uint64_t start = 0;
        for (size_t i = 0; i < drawn_; start = places[i++] + 1) out[i] += places[i] - start;
        out[drawn_] += places_ - start;
      } else {
        for (size_t i = 0; i < drawn_; ++i) ++out[places[i] - i];
      }
    }
  }

 private:
  // Leaves the places in order. Each try draws only as many as are missing, so no set is favoured.
  void Draw(uint64_t row, const Cancellation* cancellation, std::vector<uint64_t>& places,
            uint64_t* scratch) const {
    places.clear();
    for (uint64_t attempt = 0; places.size() < drawn_; ++attempt) {
      const uint64_t missing = drawn_ - places.size();
      const uint64_t reject_below = -places_ % places_;
      size_t count = 0;
      for (uint64_t done = 0; done < missing; done += kTileScalars) {
        ThrowIfCancelled(cancellation);
        const size_t taken = std::min<uint64_t>(missing - done, kTileScalars);
        uint32_t words[2][kTileScalars];
        for (const uint64_t half : {0U, 1U})
          ReadWords(*planes_, 2 * attempt + half, row * length_ + done, taken, words[half]);
        for (size_t i = 0; i < taken; ++i) {
          const absl::uint128 product = absl::uint128(Join32(words[0][i], words[1][i])) * places_;
          if (absl::Uint128Low64(product) >= reject_below)
            scratch[count++] = absl::Uint128High64(product);
        }
      }
      SortIntegers(scratch, count, cancellation);
      // Merged from the back, where the room is.
      size_t kept = places.size();
      places.resize(kept + count);
      for (size_t end = places.size(); count > 0;)
        places[--end] =
            kept > 0 && places[kept - 1] > scratch[count - 1] ? places[--kept] : scratch[--count];
      places.erase(std::unique(places.begin(), places.end()), places.end());
    }
  }

  std::shared_ptr<const Planes> planes_;
  uint64_t length_;
  uint64_t least_;
  uint64_t places_;
  bool draws_bars_;
  uint64_t drawn_;
};

SamplerOr NewPartition(SamplerContext& context) {
  TW_RETURN_IF_ERROR(context.RequireAxes(1));
  const int64_t length = context.shape().back();
  TW_ASSIGN_OR_RETURN(const absl::int128 total, context.arguments().Integer("total", 0, INT64_MAX));
  TW_ASSIGN_OR_RETURN(const absl::int128 least,
                      context.arguments().Integer("min", 0, INT64_MAX, 0));
  const absl::int128 spare = total - length * least;
  if (spare < 0 || (length == 0 && total != 0)) {
    return Invalid(
        "partition: %d numbers of at least %d cannot sum to %d; change the shape, min or total",
        length, least, total);
  }
  TW_RETURN_IF_ERROR(context.RequireWholeNumbersUpTo(length == 0 ? 0 : spare + least, "a part"));
  const Partition partition(context.NewPlanes(),
                            static_cast<uint64_t>(std::max<int64_t>(length, 1)),
                            absl::Int128Low64(spare), absl::Int128Low64(least));
  const auto drawn = static_cast<double>(partition.drawn());
  return context.Result(MadeByRows(
      {.dtype = DType::kUint64,
       .shape = context.shape(),
       .work_per_row = 1200 + 10 * static_cast<double>(length) +
                       drawn * (60 + 16 * static_cast<double>(std::bit_width(partition.drawn()))),
       .scratch_per_row = absl::uint128(partition.drawn()) * sizeof(uint64_t),
       .make = [=](uint64_t first, size_t count, const Cancellation* cancellation, std::byte* out) {
         partition.Write(first, count, cancellation, reinterpret_cast<uint64_t*>(out));
       }}));
}

}  // namespace

constexpr Parameter kPartitionParameters[] = {
    {"total", Parameter::kExact},
    {"min", Parameter::kExact, Parameter::kNamed, "0"},
};

extern constexpr DistributionRow kPartitionDistribution = {
    .name = "partition",
    .parameters = kPartitionParameters,
    .summary = "Whole numbers of at least min, whose rows sum to total.",
    .make = NewPartition,
    .uses_counters = true,
    .magnitude = [](const Call& call) -> Magnitude { return GreatestFinite(call, "total"); },
    .lengths = nullptr,
    .gpu = GpuKernel::kNone,
};

}  // namespace tensorwell::internal
