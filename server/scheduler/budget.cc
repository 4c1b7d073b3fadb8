#include "tensorwell/server/scheduler/budget.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace tensorwell::server {
namespace {

// Spare buffers save page faults. They count against the budget, and give way to any lease.
constexpr uint64_t kMaxSpareBytes = uint64_t{32} << 20;

}  // namespace

Budget::Lease::Lease(Lease&& other) noexcept
    : budget_(std::exchange(other.budget_, nullptr)), use_(other.use_), bytes_(other.bytes_) {}

Budget::Lease& Budget::Lease::operator=(Lease&& other) noexcept {
  if (budget_ != nullptr) budget_->Release(use_, bytes_);
  budget_ = std::exchange(other.budget_, nullptr);
  use_ = other.use_;
  bytes_ = other.bytes_;
  return *this;
}

Budget::Lease::~Lease() {
  if (budget_ != nullptr) budget_->Release(use_, bytes_);
}

void Budget::Recycle::operator()(std::byte* data) const {
  {
    const std::lock_guard lock(budget->mutex_);
    const uint64_t room = std::min(kMaxSpareBytes, budget->total_ - budget->used_);
    if (budget->spare_bytes_ + bytes <= room) {
      budget->spares_[bytes].push_back(data);
      budget->spare_bytes_ += bytes;
      return;
    }
  }
  munmap(data, bytes);
}

Budget::Budget(const Limits& limits) : total_(limits.memory_budget), shared_(SharedBytes(limits)) {}

Budget::~Budget() { Trim(); }

uint64_t Budget::SharedBytes(const Limits& limits) {
  const uint64_t reservations = uint64_t{limits.max_streams} * kReservedBlocks * kSmallBlockBytes;
  return limits.memory_budget - std::min(reservations, limits.memory_budget / 2);
}

size_t Budget::BufferBytes(size_t bytes) {
  return std::bit_ceil(std::max(bytes, kSmallBlockBytes));
}

std::optional<Budget::Lease> Budget::Take(Use use, uint64_t bytes) {
  Spares displaced;
  {
    const std::lock_guard lock(mutex_);
    if (bytes > total_ - used_) return std::nullopt;
    if (use != Use::kReservation && bytes > shared_ - shared_used_) return std::nullopt;
    if (use == Use::kBlocks && bytes > shared_ / 2 - blocks_used_) return std::nullopt;
    used_ += bytes;
    if (use != Use::kReservation) shared_used_ += bytes;
    if (use == Use::kBlocks) blocks_used_ += bytes;
    displaced = TakeSparesAbove(total_ - used_);
  }
  Unmap(displaced);
  return Lease(this, use, bytes);
}

void Budget::Release(Use use, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
  if (use != Use::kReservation) shared_used_ -= bytes;
  if (use == Use::kBlocks) blocks_used_ -= bytes;
}

bool Budget::under_pressure() const {
  const std::lock_guard lock(mutex_);
  return blocks_used_ >= shared_ / 4;
}

uint64_t Budget::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

Budget::Buffer Budget::Allocate(size_t bytes) {
  Spares displaced;
  {
    const std::lock_guard lock(mutex_);
    if (std::vector<std::byte*>& sized = spares_[bytes]; !sized.empty()) {
      std::byte* data = sized.back();
      sized.pop_back();
      spare_bytes_ -= bytes;
      return Buffer(data, Recycle{this, bytes});
    }
    // Spares of other sizes must not keep this size from being reused.
    displaced = TakeSparesAbove(kMaxSpareBytes - bytes);
  }
  Unmap(displaced);
  // Mapped directly, so that resident memory follows the budget and not a heap's fragments.
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return Buffer(data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data), Recycle{this, bytes});
}

void Budget::Trim() {
  std::unique_lock lock(mutex_);
  const Spares all = TakeSparesAbove(0);
  lock.unlock();
  Unmap(all);
}

Budget::Spares Budget::TakeSparesAbove(uint64_t kept_bytes) {
  Spares taken;
  for (auto& [bytes, sized] : spares_) {
    for (; spare_bytes_ > kept_bytes && !sized.empty(); sized.pop_back()) {
      taken.emplace_back(sized.back(), bytes);
      spare_bytes_ -= bytes;
    }
  }
  return taken;
}

void Budget::Unmap(const Spares& spares) {
  for (const auto& [data, bytes] : spares) munmap(data, bytes);
}

}  // namespace tensorwell::server
