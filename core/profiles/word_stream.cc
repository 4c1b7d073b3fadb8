#include "tensorwell/core/profiles/word_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "tensorwell/core/engines/jump.h"
#include "tensorwell/core/engines/mt19937.h"

namespace tensorwell::internal::profiles {
namespace {

class Mt19937Stream final : public WordStream {
 public:
  Mt19937Stream(uint64_t seed, Place start) : seed_(seed), start_(start) {}

  Read Open() const override {
    return [this, engine = Seekable<Mt19937>(seed_)](absl::uint128 first,
                                                     std::span<uint32_t> out) mutable {
      engine.Seek(start_.counter + first);
      engine.Generate(out);
    };
  }

  Place After(absl::uint128 words) const override {
    return {.counter = start_.counter + words, .spare = start_.spare};
  }

  absl::uint128 SeekWork(absl::uint128 seeks, absl::uint128 distance) const override {
    return Seekable<Mt19937>::SeekWork(1, start_.counter) +
           Seekable<Mt19937>::SeekWork(seeks, distance);
  }

  uint64_t memory_bytes() const override { return Seekable<Mt19937>::kMemoryBytes; }

 private:
  uint64_t seed_;
  Place start_;
};

class WideEngineStream final : public WordStream {
 public:
  WideEngineStream(WideEngine engine, OutputUse use)
      : engine_(std::move(engine)),
        halves_(use == OutputUse::kHalves),
        spares_(halves_ && engine_.start.spare ? 1 : 0) {}

  Read Open() const override {
    return [this](absl::uint128 first, std::span<uint32_t> out) { Fill(first, out); };
  }

  Place After(absl::uint128 words) const override {
    Place place = engine_.start;
    if (words == 0) return place;
    const absl::uint128 drawn = words - spares_;
    const absl::uint128 outputs = place.skip + (drawn + 1) / 2;
    place.counter += outputs / engine_.outputs_per_counter;
    place.skip = static_cast<uint32_t>(outputs % engine_.outputs_per_counter);
    if (halves_) place.spare.reset();
    if (halves_ && drawn % 2 != 0) {
      uint32_t spare = 0;
      Fill(words, {&spare, 1});
      place.spare = spare;
    }
    return place;
  }

  absl::uint128 SeekWork(absl::uint128 seeks, absl::uint128) const override {
    constexpr uint64_t kLongestJumpWork = 1000;
    return (seeks + 1) * kLongestJumpWork;
  }

 private:
  void Fill(absl::uint128 first, std::span<uint32_t> out) const {
    if (first < spares_ && !out.empty()) {
      out.front() = static_cast<uint32_t>(*engine_.start.spare);
      out = out.subspan(1);
      ++first;
    }
    for (first -= spares_; !out.empty();) {
      uint64_t outputs[kTileScalars];
      const auto odd = static_cast<size_t>(first & 1);
      const size_t count = std::min(out.size(), 2 * kTileScalars - odd);
      engine_.generate(engine_.start.skip + (first >> 1), {outputs, (odd + count + 1) / 2});
      std::memcpy(out.data(), reinterpret_cast<std::byte*>(outputs) + odd * sizeof(uint32_t),
                  count * sizeof(uint32_t));
      first += count;
      out = out.subspan(count);
    }
  }

  WideEngine engine_;
  bool halves_;
  uint32_t spares_;  // That come before the engine's words.
};

}  // namespace

std::shared_ptr<const WordStream> TwisterWords(uint64_t seed, Place start) {
  return std::make_shared<Mt19937Stream>(seed, start);
}

std::shared_ptr<const WordStream> WideWords(WideEngine engine, OutputUse use) {
  return std::make_shared<WideEngineStream>(std::move(engine), use);
}

}  // namespace tensorwell::internal::profiles
