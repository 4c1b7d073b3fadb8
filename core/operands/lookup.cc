#include "tensorwell/core/operands/lookup.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/base/huge_pages.h"

namespace tensorwell::internal {
namespace {

constexpr uint64_t kMaxKeptBytes = uint64_t{16} << 20;

// Of finding a scattered scalar, besides making its group.
constexpr double kWorkPerPick = 12;

}  // namespace

Lookup::Lookup(Input input, bool rereads)
    : input_(std::move(input)),
      rereads_(rereads),
      keeps_(rereads && input_.scalar_count() <= kMaxKeptBytes / input_.scalar_bytes()),
      stage_(keeps_ ? Stage::kInPieces : Stage::kNeverWhole) {
  if (!keeps_) return;
  whole_work_ = input_.source->Work({static_cast<double>(input_.scalar_count()), 1});
  pick_work_ = input_.source->Work({kGroupScalars, 1, false}) + kWorkPerPick;
}

double Lookup::Work(double scalars, double runs, uint64_t run_length, bool in_order) const {
  // A run may start and end inside a group, and a long one is made in whole vectors.
  const bool picked = run_length < kLongRun;
  const double made = scalars + runs * (picked ? kGroupScalars - 1 : kLongRun);
  const double work = input_.source->Work({made, runs, in_order});
  return (picked ? kWorkPerPick : 1) * scalars + kWorkPerPick * runs +
         (keeps_ ? std::min(work, 2 * whole_work_) : work);
}

uint64_t Lookup::memory_bytes() const {
  return input_.source->memory_bytes() +
         (keeps_ ? input_.scalar_count() * input_.scalar_bytes() : 0);
}

const std::byte* Lookup::Whole(double work, const Cancellation* cancellation) const {
  Stage stage = stage_;
  if (stage == Stage::kWhole) return whole_.get();
  if (stage != Stage::kInPieces) return nullptr;
  const uint64_t spent = spent_ += static_cast<uint64_t>(work < 0x1p50 ? work + 1 : 0x1p50);
  if (static_cast<double>(spent) < whole_work_ ||
      !stage_.compare_exchange_strong(stage, Stage::kMaking))
    return nullptr;
  const absl::Cleanup publish = [&] { stage_ = stage; };
  const size_t size = input_.scalar_count() * input_.scalar_bytes();
  auto scalars = std::make_unique_for_overwrite<std::byte[]>(size);
  PreferHugePages({scalars.get(), size});
  try {
    input_.Read(0, input_.scalar_count(), cancellation, scalars.get());
  } catch (const ReadFailure&) {
    // A bad element is no fault of a read that does not need it.
    ThrowIfCancelled(cancellation);
    stage = Stage::kNeverWhole;
    return nullptr;
  }
  whole_ = std::move(scalars);
  stage = Stage::kWhole;
  return whole_.get();
}

void Lookup::Read(uint64_t first, size_t count, const Cancellation* cancellation,
                  std::byte* out) const {
  const double share = static_cast<double>(count) / static_cast<double>(input_.scalar_count());
  const std::byte* whole = Whole(pick_work_ + share * whole_work_, cancellation);
  if (whole == nullptr) return input_.Read(first, count, cancellation, out);
  std::memcpy(out, whole + first * input_.scalar_bytes(), count * input_.scalar_bytes());
}

void Lookup::Pick(const uint64_t* indices, size_t count, const Cancellation* cancellation,
                  std::byte* out) const {
  const std::byte* whole = Whole(static_cast<double>(count) * pick_work_, cancellation);
  WithUnsigned(input_.scalar_bytes(), [&]<class T>(T) {
    auto* scalars = reinterpret_cast<T*>(out);
    if (whole == nullptr) {
      Gather<T>(*input_.source, indices, count, cancellation,
                [&](size_t i, T value) { scalars[i] = value; });
      return ThrowIfCancelled(cancellation);
    }
    for (size_t i = 0; i < count; ++i) scalars[i] = reinterpret_cast<const T*>(whole)[indices[i]];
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
