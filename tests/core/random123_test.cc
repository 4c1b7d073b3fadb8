// ARS beside Random123's own header, which needs x86's AES instructions.

#include <Random123/ars.h>

#include <random>

#include "tensorwell/core/element/words.h"
#include "tensorwell/core/engines/ars.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::internal {
namespace {

void ExpectTheirBlocks(uint64_t key, absl::uint128 base, const Tile& tile) {
  std::vector<uint32_t> words(tile.padded_count() * kGroupScalars);
  ArsBlocks(key, base, tile, words.data());
  for (size_t i = 0; i < tile.count; ++i) {
    const uint64_t low = absl::Uint128Low64(base + tile.group(i));
    const uint64_t high = absl::Uint128High64(base + tile.group(i));
    const ars4x32_ctr_t block = ars4x32_R(7, {{Low32(low), High32(low), Low32(high), High32(high)}},
                                          {{Low32(key), High32(key), 0, 0}});
    ASSERT_TRUE(std::equal(block.begin(), block.end(), &words[4 * i])) << base << " " << i;
  }
}

TEST(Random123Test, ArsAgreesForAnyKeyAndAcrossEveryCarry) {
  if (!__builtin_cpu_supports("aes")) GTEST_SKIP() << "Random123's ARS needs AES instructions";
  test::OnEveryTarget([] {
    std::mt19937_64 random(1);
    for (const int bit : {0, 32, 63, 64, 96, 128}) {
      const absl::uint128 base = (bit == 128 ? 0 : absl::uint128(1) << bit) - 1000;
      for (const size_t count : {1, 9, 40, 200, 256}) {
        for (const uint64_t first : {0, 700, 744, 745, 900, 1000}) {
          std::vector<uint64_t> groups(kTileGroups);
          for (uint64_t& group : groups) group = random() >> (1 + random() % 63);
          ExpectTheirBlocks(random(), base, {count, first});
          ExpectTheirBlocks(random(), base, {count, 0, groups.data()});
        }
      }
    }
  });
}

}  // namespace
}  // namespace tensorwell::internal
