// No parser's result or message grows past what its input could mean.

#include <string>

#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/window.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using test::Fails;
using test::Must;

std::string Repeated(std::string_view text, size_t count) {
  std::string repeated;
  while (count-- > 0) repeated += text;
  return repeated;
}

// Each text ends in a second fault, which a parser that stops at the limit never meets.
TEST(GrowthTest, ListsWithALimitAreRefusedWhenTheyPassIt) {
  const Shape shape = {2};
  EXPECT_TRUE(Fails(ParseSlice(Repeated(":,", 100000) + "?", shape), "more items"));
  EXPECT_TRUE(Fails(ParseSlice(Repeated(":", 100000) + "?", shape), "colons"));
  EXPECT_TRUE(Fails(ParseSlice(Repeated("[", 100000) + "?", shape), "deep"));
  EXPECT_TRUE(Fails(ParseShape(Repeated("1,", 100000) + "?"), "rank"));
  EXPECT_TRUE(
      Fails(ParseRecipe("f32[2] normal(sha256:a[" + Repeated("1x", 100000) + "?])"), "rank"));
  EXPECT_TRUE(Fails(ParseRecipe("f32[2] normal" + Repeated("|tril", 100000) + "|?"), "steps"));
  EXPECT_EQ(Must(ParseShape(Repeated("1,", kMaxRank))).size(), kMaxRank);
}

TEST(GrowthTest, AnEmptyIndexArrayCannotPrintWithoutEnd) {
  const auto resolve = [](Shape shape) {
    return ResolveWindow({{.indices = IndexArray(std::move(shape), {})}}, Shape{2});
  };
  EXPECT_EQ(FormatSlice(Must(resolve({2, 0}))), "[[[],[]]]");
  EXPECT_TRUE(Fails(resolve({1'000'000'000'000, 0}), "empty rows"));
  EXPECT_TRUE(Fails(resolve({1LL << 40, 1LL << 40, 0}), "window"));
}

TEST(GrowthTest, ASafetensorsHeaderHasOnlySoManyValues) {
  const std::string commas = Repeated(",", 5 << 20);
  const std::string header = Must(EncodeSafetensorsHeader({.recipe = "\"" + commas}));
  EXPECT_EQ(Must(ParseSafetensorsHeader(header)).recipe.size(), commas.size() + 1);
  const std::string nested = header.substr(0, 9) + std::string(header.size() - 9, '[');
  EXPECT_TRUE(Fails(ParseSafetensorsHeader(nested), "million values"));
}

}  // namespace
}  // namespace tensorwell
