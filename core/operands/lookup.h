#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tensorwell/core/operands/input.h"

namespace tensorwell::internal {

// Reads any scalars of an input. If that may be read many times, and is not too large, a table
// keeps it, one block at a time. A block costs little more than any one of its scalars, so a small
// window stays cheap. Thread-safe: a block that another thread is making is waited for if it is
// costly, and otherwise read around.
class Lookup {
 public:
  // Runs at least this long are read as they are, and shorter ones scalar by scalar.
  static constexpr uint64_t kLongRun = 32;

  // `rereads` is whether reading the result once may make a scalar of the input more than once.
  // `run_length` is that of the runs that will be asked for.
  Lookup(Input input, bool rereads, uint64_t run_length = 1);
  Lookup(const Lookup&) = delete;
  Lookup& operator=(const Lookup&) = delete;
  ~Lookup();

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
  class Table;

  // Null until so much has been read that a table is worth its pages.
  Table* TableFor(size_t scalars) const;

  Input input_;
  bool rereads_;
  bool keeps_;
  bool is_costly_ = false;
  int block_bits_ = 0;
  mutable std::atomic<int64_t> scalars_to_table_ = 0;
  mutable std::atomic<Table*> table_ = nullptr;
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
