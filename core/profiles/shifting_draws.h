#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "tensorwell/core/engines/jump.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/kernel/source.h"

// Sources on MT19937 in which a rejected word shifts every later element.
namespace tensorwell::internal::profiles {

// The engine's words one at a time, counted from `offset`.
class WordReader {
 public:
  WordReader(uint64_t seed, uint64_t offset) : engine_(seed), offset_(offset) {}

  uint64_t position() const { return end_ - (kBufferWords - used_); }

  // Costs nothing until the next word is taken.
  void Seek(uint64_t position);

  uint32_t Next() {
    if (used_ == kBufferWords) Refill();
    return buffer_[used_++];
  }

 private:
  static constexpr size_t kBufferWords = Mt19937::kStateWords;

  void Refill();

  Seekable<Mt19937> engine_;
  uint64_t offset_;
  uint64_t end_ = 0;  // The position after the buffer.
  size_t used_ = kBufferWords;
  uint32_t buffer_[kBufferWords];
};

struct ShiftingRule {
  uint64_t seed = 0;
  uint64_t offset = 0;
  uint64_t scalar_count = 0;
  size_t scalar_bytes = 0;
  uint64_t least_words = 1;  // That a scalar takes.
  double mean_words = 1;
  // Makes the next `count` scalars, at most kTileScalars. `out` has room for a whole tile.
  std::function<void(WordReader& words, size_t count, std::byte* out)> draw = {};
};

// Only drawing the whole tensor tells where it ends. So the next counter is exact up to this many
// words, on average. Beyond, it is the end if nothing is rejected, where that is the likeliest
// outcome, and otherwise a position safely past the end.
inline constexpr double kMaxCountedWords = 1 << 18;

Source MakeShiftingSource(ShiftingRule rule);

}  // namespace tensorwell::internal::profiles
