#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>

#include "absl/numeric/int128.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/profiles/word_stream.h"

// Sources in which a rejected try shifts every later element.
namespace tensorwell::internal::profiles {

// A stream's words as little-endian bytes, taken in pieces. One draw's pieces must all be of one
// size, which divides 16 bytes.
class WordReader {
 public:
  explicit WordReader(const WordStream& stream) : read_(stream.Open()) {}

  // In bytes.
  absl::uint128 position() const { return 4 * end_ - (kBufferBytes - used_); }
  void Seek(absl::uint128 position);

  // One that is partly taken counts.
  absl::uint128 words_taken() const { return (position() + 3) / 4; }

  void set_cancellation(const Cancellation* cancellation) { cancellation_ = cancellation; }

  template <class Piece = uint32_t>
  Piece Next() {
    if (used_ == kBufferBytes) Refill();
    used_ += sizeof(Piece);
    return At<Piece>(used_ - sizeof(Piece));
  }

  // Takes up to `count` of the pieces that are at hand, for as long as `take(piece, taken)` says
  // true, and returns how many. The piece that it refuses stays.
  template <class Piece, class Take>
  size_t TakeWhile(size_t count, const Take& take) {
    const size_t used = used_;
    count = std::min(count, (kBufferBytes - used) / sizeof(Piece));
    size_t taken = 0;
    while (taken < count && take(At<Piece>(used + taken * sizeof(Piece)), taken)) ++taken;
    used_ += taken * sizeof(Piece);
    return taken;
  }

  // Offers pieces to `keep(piece, kept)` until it has said true `count` times. It writes its result
  // at index `kept` either way, so that nothing branches on chance. Stops early if cancelled.
  template <class Piece, class Keep>
  void Sift(size_t count, const Keep& keep) {
    for (size_t kept = 0; kept < count;) {
      if (used_ == kBufferBytes) {
        if (IsCancelled(cancellation_)) return;
        Refill();
      }
      size_t used = used_;
      for (; used < kBufferBytes && kept < count; used += sizeof(Piece)) {
        kept += static_cast<size_t>(keep(At<Piece>(used), kept));
      }
      used_ = used;
    }
  }

 private:
  static constexpr size_t kBufferWords = 1248;  // Two of MT19937's blocks.
  static constexpr size_t kBufferBytes = 4 * kBufferWords;

  template <class Piece>
  Piece At(size_t byte) const {
    Piece piece;
    std::memcpy(&piece, reinterpret_cast<const std::byte*>(buffer_) + byte, sizeof(piece));
    return piece;
  }

  void Refill();

  WordStream::Read read_;
  const Cancellation* cancellation_ = nullptr;
  absl::uint128 end_ = 0;  // The word after the buffer.
  size_t used_ = kBufferBytes;
  uint32_t buffer_[kBufferWords];
};

// What a tensor takes from its stream.
struct WordUsage {
  uint64_t scalar_count = 0;
  uint64_t least_bits = 32;  // For each scalar.
  double mean_words = 1;
  bool rejects = true;

  absl::uint128 least_words() const { return (absl::uint128(scalar_count) * least_bits + 31) / 32; }

  // The mean of all that it takes beyond that.
  double rejected_words() const {
    return static_cast<double>(scalar_count) * (mean_words - static_cast<double>(least_bits) / 32);
  }

  // Only drawing the whole tensor tells where it ends. This is safely past that.
  absl::uint128 most_words() const;
};

struct ShiftingRule {
  std::shared_ptr<const WordStream> stream;
  WordUsage usage;
  size_t scalar_bytes = 0;
  uint64_t table_bytes = 0;  // That `draw` holds.
  // Makes the next `count` scalars, at most kTileScalars. `out` has room for a whole tile.
  std::function<void(WordReader& words, size_t count, std::byte* out)> draw = {};
};

// If nothing is rejected after all, it reaches any tile with a jump.
Source MakeShiftingSource(ShiftingRule rule);

// Sets the source's two next counters.
void BoundEnd(const WordStream& stream, const WordUsage& usage, Source& source);

}  // namespace tensorwell::internal::profiles
