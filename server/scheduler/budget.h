#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {

// The server's one memory budget, and the buffers that it pays for. Thread-safe. It must outlive
// its leases and buffers.
//
// Up to half is kept for the streams' reserved blocks, so that a new stream can always move. The
// rest is shared. Parameters may take all of the shared part. Borrowed blocks may take half of it,
// so that unread streams cannot shut out a request with parameters. Clients that have borrowed
// little have priority: the last quarter of that half is kept for them, and they may also borrow
// memory that no stream has reserved yet.
class Budget {
 public:
  enum class Use { kReservation, kParameters, kBlocks, kPriorityBlocks };

  // Bytes of the budget, until it is destroyed. Movable.
  class Lease {
   public:
    Lease() = default;
    Lease(Lease&& other) noexcept;
    Lease& operator=(Lease&& other) noexcept;
    ~Lease();

    uint64_t bytes() const { return budget_ == nullptr ? 0 : bytes_; }

   private:
    friend class Budget;
    Lease(Budget* budget, Use use, uint64_t bytes) : budget_(budget), use_(use), bytes_(bytes) {}

    Budget* budget_ = nullptr;
    Use use_ = Use::kReservation;
    uint64_t bytes_ = 0;
  };

  struct Recycle {
    void operator()(std::byte* data) const;
    Budget* budget = nullptr;
    size_t bytes = 0;
  };
  using Buffer = std::unique_ptr<std::byte, Recycle>;

  explicit Budget(const Limits& limits);
  ~Budget();

  // The most that parameters can ever take.
  static uint64_t SharedBytes(const Limits& limits);

  // The size of the buffer that holds `bytes`: a power of two, and at least a small block.
  static size_t BufferBytes(size_t bytes);

  // Empty if the bytes are not free now.
  std::optional<Lease> Take(Use use, uint64_t bytes);

  // Changes a lease of parameters, which may be empty. False, with no change, if that cannot be.
  bool Resize(Lease& lease, uint64_t bytes);

  uint64_t free_bytes(Use use) const;

  // What all the blocks of a client, and of its whole group, have borrowed.
  struct Borrowed {
    uint64_t by_member = 0;
    uint64_t by_group = 0;
  };

  // Says whether a block of `bytes` more has priority. A member keeps its priority beside a greedy
  // one of its group, but only until the group has taken a third of what is kept for priority.
  Use BlockUse(Borrowed so_far, uint64_t bytes) const {
    const bool has_priority =
        so_far.by_member + bytes <= shared_ / 32 && so_far.by_group + bytes <= shared_ / 32 * 13;
    return has_priority ? Use::kPriorityBlocks : Use::kBlocks;
  }

  // Whether memory is so short that only streams that are being read get large blocks.
  bool under_pressure(Use use) const;

  uint64_t used_bytes() const;

  // `bytes` must come from BufferBytes, and the caller must hold a lease for it. The contents are
  // left over from an earlier use. Null if the system has no memory.
  Buffer Allocate(size_t bytes);

  // Gives the spare buffers back to the system.
  void Trim();

 private:
  uint64_t Room(Use use) const;
  void Release(Use use, uint64_t bytes);
  std::byte* PopSpare(size_t bytes);
  void DropSparesAbove(uint64_t kept_bytes);

  const uint64_t total_;
  const uint64_t shared_;

  mutable std::mutex mutex_;
  uint64_t used_ = 0;
  uint64_t shared_used_ = 0;
  uint64_t blocks_used_ = 0;
  uint64_t spare_bytes_ = 0;
  // A list for each power of two, linked through the buffers, so that a release allocates nothing.
  std::array<std::byte*, 65> spares_ = {};
};

}  // namespace tensorwell::server
