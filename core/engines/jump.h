#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/numeric/int128.h"

// Jump-ahead for engines whose step is a linear map A over GF(2). If p is A's characteristic
// polynomial and q = x^n mod p, then A^n = q(A): the state n steps on is the xor of those among the
// next deg p states that q selects. See Haramoto, Matsumoto, Nishimura, Panneton and L'Ecuyer,
// "Efficient jump ahead for F2-linear random number generators".
namespace tensorwell::internal {

// A polynomial over GF(2), as the exponents of its terms in rising order.
using Terms = std::span<const uint16_t>;

// x^distance mod `characteristic`, in O(log |distance|) squarings. A negative distance leads back.
std::vector<uint16_t> JumpPolynomial(Terms characteristic, absl::int128 distance);

// The polynomials of the distances used last. A window has only a few different strides.
class JumpCache {
 public:
  static constexpr size_t kEntries = 16;

  explicit JumpCache(Terms characteristic) : characteristic_(characteristic) {}

  // Valid until the next call.
  Terms Find(absl::int128 distance);

  // How many polynomials had to be computed.
  uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    absl::int128 distance;
    std::vector<uint16_t> terms;
  };

  Terms characteristic_;
  std::vector<Entry> entries_;  // The most recent first.
  uint64_t misses_ = 0;
};

// An engine that knows its place, and moves to any other by stepping or by jumping, whichever is
// cheaper. Mt19937 shows what an Engine must have.
template <class Engine>
class Seekable {
 public:
  using Word = typename Engine::Word;

  static constexpr uint64_t kMemoryBytes =
      Engine::kMemoryBytes + JumpCache::kEntries * Engine::kDegree * sizeof(uint16_t);

  // An upper estimate (see Cost) for `seeks` moves that cover `distance` outputs between them.
  static absl::uint128 SeekWork(absl::uint128 seeks, absl::uint128 distance) {
    // A jump by a known polynomial costs no more than the longest skip, and the strides of a window
    // repeat, so few jumps need a new one.
    const absl::uint128 jumps = std::min(seeks, distance / Engine::kLongestSkip);
    const absl::uint128 polynomials =
        std::min(jumps, JumpCache::kEntries + jumps / JumpCache::kEntries);
    return polynomials * Engine::kPolynomialWork +
           std::min(distance, seeks * Engine::kLongestSkip) * Engine::kStepWork;
  }

  explicit Seekable(uint64_t seed) : engine_(seed), jumps_(Engine::Characteristic()) {}

  // How many outputs come before the next one.
  absl::uint128 position() const { return position_; }

  void Seek(absl::uint128 position) {
    const auto distance = static_cast<absl::int128>(position - position_);
    if (distance >= -Engine::kLongestSkip && distance <= Engine::kLongestSkip) {
      engine_.Skip(static_cast<int64_t>(distance));
    } else {
      engine_.Jump(jumps_.Find(distance));
    }
    position_ = position;
  }

  void Generate(std::span<Word> out) {
    engine_.Generate(out);
    position_ += out.size();
  }

  const JumpCache& jumps() const { return jumps_; }

 private:
  Engine engine_;
  JumpCache jumps_;
  absl::uint128 position_ = 0;
};

}  // namespace tensorwell::internal
