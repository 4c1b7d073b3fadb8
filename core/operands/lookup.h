#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "tensorwell/core/operands/input.h"

namespace tensorwell::internal {

// Reads any scalars of an input. One that is small and may be read many times is made whole and
// kept, but only once reading it in pieces has cost as much. So a small window never pays for that,
// and a large one pays at most twice. Thread-safe, and never waits.
class Lookup {
 public:
  // Runs at least this long are read as they are, and shorter ones scalar by scalar.
  static constexpr uint64_t kLongRun = 32;

  // `rereads` is whether reading the result once may make a scalar of the input more than once.
  Lookup(Input input, bool rereads);

  const Input& input() const { return input_; }
  bool rereads() const { return rereads_; }

  // For runs of `run_length` scalars.
  double Work(double scalars, double runs, uint64_t run_length, bool in_order) const;
  uint64_t memory_bytes() const;

  // Both write nothing past `count` scalars, which is at most kTileScalars.
  void Read(uint64_t first, size_t count, const Cancellation* cancellation, std::byte* out) const;
  void Pick(const uint64_t* indices, size_t count, const Cancellation* cancellation,
            std::byte* out) const;

 private:
  enum class Stage : uint8_t { kInPieces, kMaking, kWhole, kNeverWhole };

  // The whole input, or null if it is still to be read in pieces. `work` is that of the next piece.
  const std::byte* Whole(double work, const Cancellation* cancellation) const;

  Input input_;
  bool rereads_;
  bool keeps_;
  double whole_work_ = 0;
  double pick_work_ = 0;
  mutable std::atomic<Stage> stage_;
  mutable std::atomic<uint64_t> spent_ = 0;
  mutable std::unique_ptr<std::byte[]> whole_;
};

// Collects the pieces of one tile that come from one input, so that the short ones share a read.
class PieceReader {
 public:
  PieceReader(const Lookup& lookup, const Tile& tile, std::byte* out)
      : lookup_(lookup), cancellation_(tile.cancellation), out_(out) {}

  // Scalars first, first + 1, ... go to the tile's at, at + 1, ... Places must ascend.
  void Add(size_t at, uint64_t first, size_t count) {
    if (count >= Lookup::kLongRun)
      return lookup_.Read(first, count, cancellation_, out_ + at * lookup_.input().scalar_bytes());
    uint64_t* indices = AddScattered(at, count);
    for (size_t i = 0; i < count; ++i) indices[i] = first + i;
  }

  // The caller writes which scalars they are to the result.
  uint64_t* AddScattered(size_t at, size_t count) {
    Place* last = place_count_ > 0 ? &places_[place_count_ - 1] : nullptr;
    if (last != nullptr && size_t{last->at} + last->count == at) {
      last->count = static_cast<uint16_t>(last->count + count);
    } else {
      places_[place_count_++] = {static_cast<uint16_t>(at), static_cast<uint16_t>(count)};
    }
    count_ += count;
    return indices_ + (count_ - count);
  }

  void Finish();

 private:
  struct Place {
    uint16_t at;
    uint16_t count;
  };

  const Lookup& lookup_;
  const Cancellation* cancellation_;
  std::byte* out_;
  size_t count_ = 0;
  size_t place_count_ = 0;
  uint64_t indices_[kTileScalars];
  Place places_[kTileScalars];
};

}  // namespace tensorwell::internal
