#include "tensorwell/core/engines/planes.h"

#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/threefry.h"

namespace tensorwell::internal {
namespace {

uint64_t PlaneKey(uint64_t seed, uint64_t plane) {
  if (plane == 0) return seed;
  constexpr uint64_t kKeyStream = 0x7477656C6C2D7631;  // "twell-v1"
  const auto block = PhiloxBlock(seed, absl::MakeUint128(kKeyStream, plane));
  return Join32(block[1], block[0]);
}

class PhiloxPlanes final : public Planes {
 public:
  PhiloxPlanes(uint64_t seed, absl::uint128 counter) : seed_(seed), counter_(counter) {}

  void Read(uint64_t plane, const Tile& tile, uint32_t* out) const override {
    PhiloxBlocks(PlaneKey(seed_, plane), counter_, tile, out);
  }

  absl::uint128 CounterAfter(absl::uint128 words) const override {
    return counter_ + ((words + 3) >> 2);
  }

 private:
  uint64_t seed_;
  absl::uint128 counter_;
};

// A group is two blocks.
class ThreefryPlanes final : public Planes {
 public:
  ThreefryPlanes(uint64_t seed, uint64_t counter) : seed_(seed), counter_(counter) {}

  void Read(uint64_t plane, const Tile& tile, uint32_t* out) const override {
    static_assert(2 * kGroupPadding == kThreefryPadding);
    const uint64_t key = PlaneKey(seed_, plane);
    const size_t blocks = 2 * tile.padded_count();
    if (tile.groups == nullptr) return ThreefryBlocks(key, counter_ + 2 * tile.first, blocks, out);
    alignas(64) uint64_t counters[2 * kTileGroups];
    for (size_t i = 0; i < tile.padded_count(); ++i) {
      counters[2 * i] = counter_ + 2 * tile.groups[i];
      counters[2 * i + 1] = counters[2 * i] + 1;
    }
    ThreefryBlocksAt(key, counters, blocks, out);
  }

  absl::uint128 CounterAfter(absl::uint128 words) const override {
    return absl::Uint128Low64(counter_ + ((words + 1) >> 1));
  }

 private:
  uint64_t seed_;
  uint64_t counter_;
};

}  // namespace

std::unique_ptr<const Planes> MakePlanes(Engine engine, uint64_t seed, absl::uint128 counter) {
  if (engine == Engine::kPhilox4x32) return std::make_unique<PhiloxPlanes>(seed, counter);
  return std::make_unique<ThreefryPlanes>(seed, absl::Uint128Low64(counter));
}

}  // namespace tensorwell::internal
