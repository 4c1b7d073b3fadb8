// A device's memory gets the CPU's bytes, and nothing around them changes.

#include <set>

#include "tensorwell/core/cuda/planning.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/tests/core/cuda/fill_on_device.h"
#include "tensorwell/tests/support/portable_recipes.h"

namespace tensorwell::test {
namespace {

using internal::gpu::AnyLaw;
using internal::gpu::LawOf;

constexpr size_t kGuardBytes = 48;

std::string FillBetweenGuards(const Reader& reader, uint64_t first, uint64_t count,
                              size_t misalignment = 0) {
  const size_t offset = kGuardBytes + misalignment;
  const size_t size = count * reader.dtype().size();
  std::string memory =
      FillOnDevice(reader, first, std::string(offset + size + kGuardBytes, '#'), offset, size);
  const std::string filled = memory.substr(offset, size);
  EXPECT_EQ(memory.erase(offset, size), std::string(offset + kGuardBytes, '#'));
  return filled;
}

TEST(KernelTest, EveryGoldenDigestHolds) {
  std::set<size_t> laws;
  for (const Golden& golden : ReadGoldens()) {
    const Reader reader = Open(golden.recipe);
    const std::string bytes = FillBetweenGuards(reader, 0, reader.element_count());
    EXPECT_EQ(Sha256Hex(std::as_bytes(std::span(bytes))), golden.sha256) << golden.recipe;
    if (const auto law = LawOf(reader.generator())) laws.insert(law->index());
  }
  EXPECT_EQ(laws.size(), std::variant_size_v<AnyLaw>);
}

TEST(KernelTest, AnyRangeOfAnyWindowAtAnyAddress) {
  constexpr std::string_view kWindows[] = {
      "0:2",         "-1",
      "3:9,2:5",     "5:9,:,3:90",
      "-7:,1,4:68",  "7:1:-2,::3,::-1",
      "4,:,::5",     "[9,-1,9,0],2:4",
      "2:4,[6,0,3]", "1:4,None,2,[99,3,3,4,5]",
      "8,3,17",      "0:6,:,64:65",
  };
  PortableRecipes recipes(2);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::string recipe = recipes.Next(trial % 2 == 0 ? "1000000000000,7,101" : "99,8,128");
    const std::string_view window = kWindows[recipes.Below(std::size(kWindows))];
    const Reader reader = Open(recipe, window);
    const uint64_t first = recipes.Below(2) * recipes.Below(reader.element_count());
    const uint64_t rest = reader.element_count() - first;
    const uint64_t count = rest - recipes.Below(2) * recipes.Below(rest);
    const size_t size = reader.dtype().size();
    const size_t misalignment =
        recipes.Below(2) * recipes.Below(16) * reader.dtype().scalar().size();
    ASSERT_TRUE(LawOf(reader.generator())) << recipe;
    ASSERT_TRUE(FillBetweenGuards(reader, first, count, misalignment) ==
                BytesOf(Make(recipe, window)).substr(first * size, count * size))
        << recipe << ", window " << window << ", " << count << " from " << first << " at "
        << misalignment;
  }
}

TEST(KernelTest, LongIndexArrays) {
  const std::string recipe = "int16[5000,5000,3] uniform";
  for (const int count : {499, 500, 501, 1700}) {
    for (const std::string& window : {"7," + ScatteredRows(count), "2:5," + ScatteredRows(count)}) {
      const Reader reader = Open(recipe, window);
      EXPECT_TRUE(FillBetweenGuards(reader, 0, reader.element_count()) ==
                  BytesOf(Make(recipe, window)))
          << count;
    }
  }
}

TEST(KernelTest, AnAddressInsideAScalarWillDo) {
  const std::string recipe = "float64[100] normal";
  EXPECT_EQ(FillBetweenGuards(Open(recipe), 0, 100, 3), BytesOf(Make(recipe)));
}

}  // namespace
}  // namespace tensorwell::test
