#include "tensorwell/core/operands/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/base/per_process.h"
#include "tensorwell/core/operands/row_cache.h"

namespace tensorwell::internal {
namespace {

// The second is for an input that would otherwise be made over and over.
constexpr uint64_t kSmallTableBytes = uint64_t{16} << 20;
constexpr uint64_t kLargeTableBytes = uint64_t{1} << 30;

// Of finding a scattered scalar, besides making its group.
constexpr double kWorkPerPick = 12;

// A block may take this much, besides twice the work of one of its groups.
constexpr double kWorkPerBlock = 2048;

// What a few reads of a cheap input add up to.
constexpr double kWorkWithoutTable = 100'000;

bool IsWorthATable(const Input& input, uint64_t run_length) {
  const uint64_t count = input.scalar_count();
  if (count <= kSmallTableBytes / input.scalar_bytes()) return true;
  if (count > kLargeTableBytes / input.scalar_bytes()) return false;
  // Each run takes far more than its share if it needs a whole row, and that is not remembered.
  constexpr double kMostShares = 16;
  const auto run = static_cast<double>(std::max<uint64_t>(run_length, kGroupScalars));
  const double one_more =
      input.source->Work({2 * run, 2, false}) - input.source->Work({run, 1, false});
  return one_more > kMostShares * run * input.source->Work({static_cast<double>(count), 1}) /
                        static_cast<double>(count);
}

}  // namespace

class Lookup::Table {
 public:
  Table(const Input& input, int block_bits, bool waits)
      : input_(input),
        block_bits_(block_bits),
        waits_(waits),
        stages_(((input.scalar_count() - 1) >> block_bits) + 1),
        missing_(stages_.size()),
        scalars_(std::make_unique_for_overwrite<std::byte[]>(input.scalar_count() *
                                                             input.scalar_bytes())) {
    // A small window of a large table would otherwise touch far more memory than it needs.
    const size_t size = input.scalar_count() * input.scalar_bytes();
    if (size <= kSmallTableBytes) PreferHugePages({scalars_.get(), size});
  }

  const std::byte* scalars() const { return scalars_.get(); }
  bool is_whole() const { return missing_ == 0; }

  // Makes the scalar's block if nobody has begun to. Returns whether it is there.
  bool Has(uint64_t scalar, const Cancellation* cancellation) {
    return stages_[scalar >> block_bits_] == kMade || Make(scalar >> block_bits_, cancellation);
  }

 private:
  enum Stage : uint8_t { kMissing, kMaking, kMade, kBad };

  bool Make(uint64_t block, const Cancellation* cancellation) {
    Stage stage = kMissing;
    while (!stages_[block].compare_exchange_strong(stage, kMaking)) {
      if (stage != kMaking || !waits_ || fork_depth_ != ForkDepth()) return stage == kMade;
      RowCache::Wait(cancellation);
      stage = kMissing;
    }
    const absl::Cleanup publish = [&] {
      stages_[block] = stage;
      if (stage == kMade) --missing_;
    };
    const uint64_t first = block << block_bits_;
    try {
      input_.Read(first, std::min(input_.scalar_count() - first, uint64_t{1} << block_bits_),
                  cancellation, scalars_.get() + first * input_.scalar_bytes());
      stage = kMade;
    } catch (const ReadFailure&) {
      // A bad element is no fault of a read that needs only its neighbours.
      ThrowIfCancelled(cancellation);
      stage = kBad;
    }
    return stage == kMade;
  }

  const Input& input_;
  const int block_bits_;
  const bool waits_;
  const uint64_t fork_depth_ = ForkDepth();
  std::vector<std::atomic<Stage>> stages_;
  std::atomic<uint64_t> missing_;
  std::unique_ptr<std::byte[]> scalars_;
};

Lookup::Lookup(Input input, bool rereads, uint64_t run_length)
    : input_(std::move(input)),
      rereads_(rereads),
      keeps_(rereads && IsWorthATable(input_, run_length)) {
  if (!keeps_) return;
  const auto work_of = [&](int bits) { return input_.source->Work({std::ldexp(1.0, bits), 1}); };
  block_bits_ = std::countr_zero(kGroupScalars);
  const double group_work = work_of(block_bits_);
  while (input_.scalar_count() >> block_bits_ > 0 &&
         work_of(block_bits_ + 1) <= 2 * group_work + kWorkPerBlock)
    ++block_bits_;
  is_costly_ = !(group_work < kWorkWithoutTable);
  scalars_to_table_ =
      static_cast<int64_t>(is_costly_ ? 0 : kWorkWithoutTable / (group_work + kWorkPerPick));
}

Lookup::~Lookup() { delete table_.load(); }

double Lookup::Work(double scalars, double runs, uint64_t run_length, bool in_order) const {
  // A run may start and end inside a group, and a long one is made in whole vectors.
  const bool picked = run_length < kLongRun;
  Demand demand{scalars + runs * (picked ? kGroupScalars - 1 : kLongRun), runs, in_order};
  if (keeps_) {
    const double block = std::ldexp(1.0, block_bits_);
    const auto all = static_cast<double>(input_.scalar_count());
    const double blocks = std::min(runs + std::floor(scalars / block), std::ceil(all / block));
    demand = {std::min(blocks * block, all), blocks, in_order};
  }
  return (picked ? kWorkPerPick : 1) * scalars + kWorkPerPick * runs + input_.source->Work(demand);
}

uint64_t Lookup::memory_bytes() const {
  const uint64_t count = input_.scalar_count();
  return input_.source->memory_bytes() +
         (keeps_ ? count * input_.scalar_bytes() + (count >> block_bits_) : 0);
}

Lookup::Table* Lookup::TableFor(size_t scalars) const {
  Table* table = table_;
  if (table != nullptr || !keeps_ || (scalars_to_table_ -= static_cast<int64_t>(scalars)) > 0)
    return table;
  auto fresh = std::make_unique<Table>(input_, block_bits_, is_costly_);
  return table_.compare_exchange_strong(table, fresh.get()) ? fresh.release() : table;
}

void Lookup::Read(uint64_t first, size_t count, const Cancellation* cancellation,
                  std::byte* out) const {
  Table* table = TableFor(count);
  bool kept = table != nullptr;
  for (uint64_t block = first >> block_bits_; kept && block << block_bits_ < first + count; ++block)
    kept = table->Has(block << block_bits_, cancellation);
  if (!kept) return input_.Read(first, count, cancellation, out);
  std::memcpy(out, table->scalars() + first * input_.scalar_bytes(), count * input_.scalar_bytes());
}

void Lookup::Pick(const uint64_t* indices, size_t count, const Cancellation* cancellation,
                  std::byte* out) const {
  if (count == 0) return;
  Table* table = TableFor(count);
  const bool kept = table != nullptr && (table->is_whole() ||
                                         std::all_of(indices, indices + count, [&](uint64_t index) {
                                           return table->Has(index, cancellation);
                                         }));
  WithUnsigned(input_.scalar_bytes(), [&]<class T>(T) {
    auto* scalars = reinterpret_cast<T*>(out);
    if (!kept) {
      Gather<T>(*input_.source, indices, count, cancellation,
                [&](size_t i, T value) { scalars[i] = value; });
      return ThrowIfCancelled(cancellation);
    }
    const auto* all = reinterpret_cast<const T*>(table->scalars());
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) scalars[i] = all[indices[i]];
  });
}

void PieceReader::Finish() {
  if (count_ == 0) return;
  const size_t bytes = lookup_.input().scalar_bytes();
  if (place_count_ == 1)
    return lookup_.Pick(indices_, count_, cancellation_, out_ + places_[0].at * bytes);
  alignas(64) std::byte picked[kTileScalars * sizeof(uint64_t)];
  lookup_.Pick(indices_, count_, cancellation_, picked);
  WithUnsigned(bytes, [&]<class T>(T) {
    const T* from = reinterpret_cast<const T*>(picked);
    for (const Place place : std::span(places_, place_count_)) {
      for (size_t i = 0; i < place.count; ++i) reinterpret_cast<T*>(out_)[place.at + i] = *from++;
    }
  });
}

}  // namespace tensorwell::internal
