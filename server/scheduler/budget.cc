#include "tensorwell/server/scheduler/budget.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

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
      std::byte*& head = budget->spares_[std::bit_width(bytes)];
      std::memcpy(data, static_cast<const void*>(&head), sizeof(head));
      head = data;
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

uint64_t Budget::Room(Use use) const {
  const auto left = [](uint64_t most, uint64_t used) { return most - std::min(most, used); };
  const uint64_t unused = total_ - used_;
  if (use == Use::kReservation) return unused;
  if (use == Use::kPriorityBlocks) return std::min(unused, left(shared_ / 2, blocks_used_));
  const uint64_t shared = std::min(unused, left(shared_, shared_used_));
  return use == Use::kParameters ? shared : std::min(shared, left(shared_ / 8 * 3, blocks_used_));
}

uint64_t Budget::free_bytes(Use use) const {
  const std::lock_guard lock(mutex_);
  return Room(use);
}

std::optional<Budget::Lease> Budget::Take(Use use, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > Room(use)) return std::nullopt;
  used_ += bytes;
  if (use != Use::kReservation) shared_used_ += bytes;
  if (use >= Use::kBlocks) blocks_used_ += bytes;
  DropSparesAbove(total_ - used_);
  return Lease(this, use, bytes);
}

bool Budget::Resize(Lease& lease, uint64_t bytes) {
  const uint64_t held = lease.bytes();
  if (bytes > held) {
    std::optional<Lease> more = Take(Use::kParameters, bytes - held);
    if (!more) return false;
    more->budget_ = nullptr;
  } else if (bytes < held) {
    Release(Use::kParameters, held - bytes);
  }
  lease.budget_ = bytes == 0 ? nullptr : this;
  lease.use_ = Use::kParameters;
  lease.bytes_ = bytes;
  return true;
}

void Budget::Release(Use use, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
  if (use != Use::kReservation) shared_used_ -= bytes;
  if (use >= Use::kBlocks) blocks_used_ -= bytes;
}

bool Budget::under_pressure(Use use) const {
  const std::lock_guard lock(mutex_);
  return blocks_used_ >= (use == Use::kPriorityBlocks ? shared_ / 16 * 7 : shared_ / 4);
}

uint64_t Budget::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

Budget::Buffer Budget::Allocate(size_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    if (std::byte* spare = PopSpare(bytes)) return Buffer(spare, Recycle{this, bytes});
    // Spares of other sizes must not keep this size from being reused.
    DropSparesAbove(kMaxSpareBytes - bytes);
  }
  // Mapped directly, so that resident memory follows the budget and not a heap's fragments.
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return Buffer(data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data), Recycle{this, bytes});
}

void Budget::Trim() {
  const std::lock_guard lock(mutex_);
  DropSparesAbove(0);
}

std::byte* Budget::PopSpare(size_t bytes) {
  std::byte*& head = spares_[std::bit_width(bytes)];
  std::byte* const spare = head;
  if (spare == nullptr) return nullptr;
  std::memcpy(static_cast<void*>(&head), spare, sizeof(head));
  std::memset(spare, 0, sizeof(uintptr_t));  // No address may reach a client.
  spare_bytes_ -= bytes;
  return spare;
}

void Budget::DropSparesAbove(uint64_t kept_bytes) {
  for (size_t bytes = kSmallBlockBytes; spare_bytes_ > kept_bytes;) {
    if (std::byte* spare = PopSpare(bytes)) {
      munmap(spare, bytes);
    } else {
      bytes *= 2;
    }
  }
}

}  // namespace tensorwell::server
