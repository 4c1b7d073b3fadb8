#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/numeric/int128.h"
#include "tensorwell/core/kernel/source.h"

namespace tensorwell::internal::profiles {

// The 32-bit words that a draw takes from a framework's generator, counted from its start.
class WordStream {
 public:
  using Read = std::function<void(absl::uint128 first, std::span<uint32_t> out)>;

  virtual ~WordStream() = default;

  // The result serves one thread, and must not outlive the stream.
  virtual Read Open() const = 0;

  // The generator's state once that many words are taken.
  virtual Place After(absl::uint128 words) const = 0;

  // The first counter that has no part in them.
  absl::uint128 CounterPast(absl::uint128 words) const {
    const Place place = After(words);
    return place.counter + (place.skip != 0 ? 1 : 0);
  }

  // An upper estimate (see Cost) for reaching the start, and then for `seeks` moves that cover
  // `distance` words between them.
  virtual absl::uint128 SeekWork(absl::uint128 seeks, absl::uint128 distance) const = 0;
  virtual uint64_t memory_bytes() const { return 0; }
};

// MT19937's, from `start`. A spare value stays as it is.
std::shared_ptr<const WordStream> TwisterWords(uint64_t seed, Place start);

// An engine of 64-bit outputs that reaches any of them at once.
struct WideEngine {
  // Counts outputs from the first of the start's counter. Safe on any thread.
  std::function<void(absl::uint128 first, std::span<uint64_t> out)> generate;
  uint32_t outputs_per_counter;
  Place start;
};

// How a draw takes those outputs. Either way each is two words, the low one first.
enum class OutputUse {
  kWhole,   // The spare half stays as it is.
  kHalves,  // It comes first, and an odd word out is the next one.
};

// Opening this stream is cheap.
std::shared_ptr<const WordStream> WideWords(WideEngine engine, OutputUse use);

}  // namespace tensorwell::internal::profiles
