#include "tensorwell/core/engines/planes.h"

#include "tensorwell/core/engines/ars.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/threefry.h"
#include "tensorwell/core/kernel/tile_walk.h"

namespace tensorwell::internal {
namespace {

using element::PlaneKey;

// The keys from one plane on. Nearly every read is of the first.
class PlaneKeys {
 public:
  PlaneKeys(uint64_t seed, uint64_t first_plane)
      : seed_(seed), first_plane_(first_plane), first_key_(PlaneKey(seed, first_plane)) {}

  uint64_t operator[](uint64_t plane) const {
    return plane == 0 ? first_key_ : PlaneKey(seed_, first_plane_ + plane);
  }

 private:
  uint64_t seed_;
  uint64_t first_plane_;
  uint64_t first_key_;
};

// A group is one block.
template <auto kBlocks>
class FourWordPlanes final : public Planes {
 public:
  FourWordPlanes(uint64_t seed, absl::uint128 counter, uint64_t first_plane)
      : keys_(seed, first_plane), counter_(counter) {}

  void Read(uint64_t plane, const Tile& tile, uint32_t* out) const override {
    kBlocks(keys_[plane], counter_, tile, out);
  }

  absl::uint128 CounterAfter(absl::uint128 words) const override {
    return counter_ + ((words + 3) >> 2);
  }

 private:
  PlaneKeys keys_;
  absl::uint128 counter_;
};

// A group is two blocks.
class ThreefryPlanes final : public Planes {
 public:
  ThreefryPlanes(uint64_t seed, uint64_t counter, uint64_t first_plane)
      : keys_(seed, first_plane), counter_(counter) {}

  void Read(uint64_t plane, const Tile& tile, uint32_t* out) const override {
    static_assert(2 * kGroupPadding == kThreefryPadding);
    const uint64_t key = keys_[plane];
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
  PlaneKeys keys_;
  uint64_t counter_;
};

class OnePlane final : public Elementwise {
 public:
  OnePlane(const Planes& planes, uint64_t plane) : Elementwise(1), planes_(planes), plane_(plane) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    planes_.Read(plane_, tile, reinterpret_cast<uint32_t*>(out));
  }

 private:
  const Planes& planes_;
  uint64_t plane_;
};

}  // namespace

std::unique_ptr<const Planes> MakePlanes(Engine engine, uint64_t seed, absl::uint128 counter,
                                         uint64_t first_plane) {
  if (engine == Engine::kThreefry2x32) {
    return std::make_unique<ThreefryPlanes>(seed, absl::Uint128Low64(counter), first_plane);
  }
  if (engine == Engine::kArs7) {
    return std::make_unique<FourWordPlanes<ArsBlocks>>(seed, counter, first_plane);
  }
  return std::make_unique<FourWordPlanes<PhiloxBlocks>>(seed, counter, first_plane);
}

void ReadWords(const Planes& planes, uint64_t plane, uint64_t first, size_t count, uint32_t* out) {
  ReadRun(OnePlane(planes, plane), first, count, nullptr, out);
}

void GatherWords(const Planes& planes, uint64_t plane, const uint64_t* indices, size_t count,
                 uint32_t* out) {
  Gather<uint32_t>(OnePlane(planes, plane), indices, count, nullptr,
                   [&](size_t i, uint32_t word) { out[i] = word; });
}

}  // namespace tensorwell::internal
