#include "tensorwell/core/profiles/whole_shuffle.h"

#include <cstring>
#include <memory>
#include <numeric>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/kernel/output.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

class PermutationSource final : public SequenceSource {
 public:
  PermutationSource(DType dtype, size_t count, ShuffleRule rule)
      : dtype_(dtype), count_(count), rule_(std::move(rule)) {}

  std::unique_ptr<Cursor> NewCursor() const override { return std::make_unique<Table>(*this); }

  absl::uint128 Work(const Extent& extent) const override {
    constexpr uint64_t kWorkPerScalar = 4;
    constexpr uint64_t kWorkPerRun = 300;  // With a cache miss.
    return rule_.start_work + absl::uint128(count_) * rule_.work_per_element +
           absl::uint128(extent.scalars) * kWorkPerScalar +
           absl::uint128(extent.runs) * kWorkPerRun;
  }

  uint64_t cursor_bytes() const override {
    // Of the engines, only this one holds much, and only if it must jump to its start.
    const uint64_t engine_bytes = rule_.start_work >= Mt19937::kPolynomialWork
                                      ? Seekable<Mt19937>::kMemoryBytes
                                      : sizeof(Seekable<Mt19937>);
    return sizeof(Table) + engine_bytes +
           count_ * (sizeof(uint32_t) + rule_.scratch_bytes_per_element);
  }

 private:
  class Table final : public Cursor {
   public:
    explicit Table(const PermutationSource& source) : source_(source) {}

    bool Read(uint64_t first, size_t count, std::byte* out,
              const Cancellation* cancellation) override {
      if (order_ == nullptr && !Build(cancellation)) return false;
      const size_t bytes = source_.dtype_.size();
      return ForEachBatch(count, cancellation, [&](size_t done, size_t batch) {
        std::copy_n(&order_[first + done], batch, indices_);
        WriteCounts(indices_, batch, source_.dtype_, elements_);
        std::memcpy(out + done * bytes, elements_, batch * bytes);
      });
    }

   private:
    bool Build(const Cancellation* cancellation) {
      const size_t count = source_.count_;
      auto order = std::make_unique_for_overwrite<uint32_t[]>(count);
      const auto number = [&](size_t first, size_t batch) {
        std::iota(order.get() + first, order.get() + first + batch, static_cast<uint32_t>(first));
      };
      if (!ForEachBatch(count, cancellation, number) ||
          !source_.rule_.shuffle({order.get(), count}, cancellation)) {
        return false;
      }
      order_ = std::move(order);
      return true;
    }

    const PermutationSource& source_;
    std::unique_ptr<uint32_t[]> order_;
    alignas(64) double indices_[kTileScalars] = {};
    alignas(64) std::byte elements_[kTileScalars * sizeof(uint64_t)];
  };

  DType dtype_;
  size_t count_;
  ShuffleRule rule_;
};

// The dtype holds every whole number from 0 to this.
absl::int128 GreatestIndex(DType dtype) {
  return dtype.is_integer() ? GreatestInteger(dtype)
                            : absl::int128(2) << FormatOf(dtype).fraction_bits;
}

}  // namespace

absl::StatusOr<Source> CompilePermutation(ProfileContext& context, ShuffleRule rule) {
  TW_RETURN_IF_ERROR(context.Require("inverse", 0));
  if (context.count > kMaxPermutationElements) {
    return Invalid(
        "shape has %d elements, but profile %s builds a permutation whole, of at most %d; use "
        "fewer, or no profile",
        context.count, context.options.call_name(), kMaxPermutationElements);
  }
  if (absl::int128(context.count) - 1 > GreatestIndex(context.dtype)) {
    return Invalid("dtype is %s, which cannot hold every index of %d elements; use int32",
                   context.dtype.name(), context.count);
  }
  const absl::uint128 next_counter = rule.next_counter;
  return Source{.sequence = std::make_unique<PermutationSource>(context.dtype, context.count,
                                                                std::move(rule)),
                .next_counter = next_counter};
}

}  // namespace tensorwell::internal::profiles
