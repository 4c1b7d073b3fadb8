// Whole scripts' draws, and the values that the frameworks and their users have published.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/core/testing/cursor.h"
#include "tensorwell/tests/core/profiles/helpers.h"

namespace tensorwell::test {
namespace {

template <class T>
void ExpectNear(const std::string& recipe, const std::vector<double>& wanted, double error,
                const char* slice = "...") {
  const std::vector<T> values = ValuesOf<T>(recipe, slice);
  ASSERT_EQ(values.size(), wanted.size()) << recipe;
  for (size_t i = 0; i < values.size(); ++i) {
    EXPECT_NEAR(static_cast<double>(values[i]), wanted[i], error) << recipe << " at " << i;
  }
}

// From pytorch/pytorch's reports 158398 and 143086, which print four decimals.
TEST(TorchCuda, GivesWhatUsersHaveSeenOnGpus) {
  ExpectNear<float>("float32[3] normal seed=42 profile=torch-cuda", {0.1940, 2.1614, -0.1721},
                    6e-5);
  const std::string large = "float32[9483264] normal seed=1 profile=torch-cuda";
  ExpectNear<float>(large + "(sms=132)", {-0.6970, -0.7780, 0.3267}, 6e-5, "-3:");
  ExpectNear<float>(large + "(sms=108)", {0.1549, -0.6797, -0.1656}, 6e-5, "-3:");
}

TEST(TorchCuda, ATensorOf2GiBIsItsHalvesAfterAnUnusedOffset) {
  constexpr uint64_t kLargestLaunch = uint64_t{1} << 29;
  const auto recipe = [](uint64_t count, uint64_t offset) {
    return absl::StrFormat("float32[%d] normal offset=%d profile=torch-cuda", count, offset);
  };
  const auto step = [](uint64_t count) { return 4 * ((count - 1) / (4 * 132 * 2048) + 1); };
  EXPECT_EQ(GeneratorFor(recipe(kLargestLaunch, 0)).next_counter().offset, step(kLargestLaunch));

  // The front half fits, and the back half is halved again.
  constexpr uint64_t kCount = 2 * kLargestLaunch + 1;
  uint64_t first = 0;
  uint64_t offset = step(kCount);
  for (const uint64_t part : {kLargestLaunch, kLargestLaunch / 2, kLargestLaunch / 2 + 1}) {
    for (const uint64_t at : {uint64_t{0}, part - 9}) {
      EXPECT_EQ(BytesOf(recipe(kCount, 0), absl::StrFormat("%d:%d", first + at, first + at + 9)),
                BytesOf(recipe(part, offset), absl::StrFormat("%d:%d", at, at + 9)));
    }
    first += part;
    offset += step(part);
  }
  EXPECT_EQ(GeneratorFor(recipe(kCount, 0)).next_counter().offset, offset);
}

TEST(Profiles, GiveWhatTheirFrameworksPrint) {
  ExpectNear<int64_t>("int64[8] categorical([0.1,0.5,0.4]) seed=3 profile=torch",
                      {0, 1, 2, 1, 2, 2, 1, 1}, 0);
  ExpectNear<double>("float64[3] normal seed=0 profile=numpy-legacy",
                     {1.76405235, 0.40015721, 0.97873798}, 6e-9);
  ExpectNear<int64_t>("int64[5] uniform(0,10) seed=0 profile=numpy-legacy", {5, 0, 3, 3, 7}, 0);
  ExpectNear<double>("float64[3] uniform seed=42 profile=numpy-default",
                     {0.77395605, 0.43887844, 0.85859792}, 6e-9);
  ExpectNear<float>("float32[3] uniform seed=0 profile=jax(partitionable=false)",
                    {0.9653214, 0.31468165, 0.63302994}, 3e-8);
  ExpectNear<float>("float32[3] uniform seed=-1 profile=jax(x64=false)",
                    {0.51844406, 0.54687893, 0.4662217}, 3e-8);
}

TEST(Profiles, TakeANegativeSeedWhereTheirFrameworksDo) {
  for (const std::string profile :
       {"torch", "torch-cuda", "jax", "tensorflow", "tensorflow-stateful"}) {
    const Spec spec = Must(ParseRecipe("float32[2] seed=-2 profile=" + profile));
    EXPECT_TRUE(Must(ParseRecipe(FormatRecipe(spec))) == spec);
    EXPECT_TRUE(Must(Generator::Create(spec)).spec() ==
                GeneratorFor("float32[2] seed=18446744073709551614 profile=" + profile).spec());
  }
  for (const std::string rest : {"", "profile=numpy-default", "profile=numpy-legacy"}) {
    const std::string recipe = "float64[2] seed=-2 " + rest;
    EXPECT_TRUE(Fails(ParseRecipe(recipe), "no negative seed"));
    EXPECT_TRUE(
        Fails(Generator::Create(Must(ParseRecipeFields(recipe)).Over({})), "seed is \"-2\""));
  }
  EXPECT_TRUE(Fails(ParseRecipe("float32[2] seed=-9223372036854775809 profile=torch"), "seed"));
}

std::string Draw(Cursor& cursor, const std::string& recipe) {
  const Tensor tensor = cursor.Draw(recipe);
  std::string bytes(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  EXPECT_TRUE(BytesOf(cursor.last_recipe()) == bytes) << cursor.last_recipe();
  return bytes;
}

TEST(ProfileCursor, GivesPyTorchsSecondDraw) {
  Cursor cursor = Cursor::WithProfile(0, "torch");
  Draw(cursor, "float32[10] normal");
  Draw(cursor, "float32[10] normal");
  ExpectNear<float>(cursor.last_recipe(), {-0.5966353, 0.1820365, -0.8566746}, 1e-7, ":3");
}

// Each of these frameworks' draws is the same however it is cut, since it keeps what is left over.
TEST(ProfileCursor, DrawsInPiecesWhatItDrawsAtOnce) {
  struct Case {
    const char* profile;
    const char* dtype;
    const char* distribution;
    std::vector<int> counts = {1, 0, 1, 3, 1023, 2, 2049, 300'001, 4};
  };
  const Case cases[] = {
      {"torch", "float32", "normal(1,2)", {1, 0, 1, 3, 2, 5, 1}},
      {"torch", "float16", "exponential"},
      {"torch", "bool", "bernoulli"},
      {"numpy-legacy", "float64", "normal(1,2)"},
      {"numpy-legacy", "int64", "uniform(0,10000000000)"},
      {"numpy-legacy", "float64", "exponential(scale=3)"},
      {"numpy-legacy", "int8", "choice([5,6,7])"},
      {"numpy-default", "float32", "exponential"},
      {"numpy-default", "float32", "uniform"},
      {"numpy-default", "float32", "normal"},
      {"numpy-default", "int64", "uniform(0,3000000000)"},
      {"numpy-default", "int64", "uniform(0,8)"},
      {"numpy", "float32", "uniform"},
      {"numpy", "float64", "uniform"},
      {"numpy", "float64", "normal"},
      {"numpy", "int64", "categorical([0.2,0,0.8])"},
      {"tflite", "uint32", "uniform(0,3221225473)"},
      {"curand", "uint32", "bits"},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(absl::StrFormat("%s %s %s", c.profile, c.dtype, c.distribution));
    const auto recipe = [&](int count) {
      return absl::StrFormat("%s[%d] %s", c.dtype, count, c.distribution);
    };
    Cursor pieces = Cursor::WithProfile(7, c.profile);
    Cursor whole = pieces;
    std::string joined;
    int total = 0;
    for (const int count : c.counts) {
      joined += Draw(pieces, recipe(count));
      total += count;
      pieces = Cursor::WithProfile(pieces.seed(), pieces.profile(), pieces.counter());
    }
    EXPECT_TRUE(joined == Draw(whole, recipe(total)));
    EXPECT_EQ(pieces.counter(), whole.counter());
    EXPECT_EQ(pieces.profile(), whole.profile());
  }
}

TEST(ProfileCursor, EndsBetweenATensorsTwoNextCounters) {
  for (const char* rest :
       {"normal profile=numpy-legacy", "normal profile=numpy-default", "normal profile=numpy",
        "exponential profile=numpy-default", "truncated_normal(0,1,-1,0) profile=torch",
        "truncated_normal(0,1,2,9) profile=torch"}) {
    for (const int count : {0, 1, 15, 3000}) {
      for (int seed = 0; seed < 10; ++seed) {
        const Generator generator =
            GeneratorFor(absl::StrFormat("float64[%d] %s seed=%d offset=9", count, rest, seed));
        const uint64_t end = Must(generator.FindNextPosition()).counter.offset;
        EXPECT_LE(generator.least_next_counter().offset, end) << generator.recipe();
        EXPECT_GE(generator.next_counter().offset, end) << generator.recipe();
      }
    }
  }
}

TEST(ProfileCursor, FindingAnEndCanBeCancelled) {
  Cancellation cancellation;
  cancellation.Cancel();
  for (const char* recipe : {"float64[1000000000000000] normal profile=numpy-legacy",
                             "float32[1000000000000000] truncated_normal profile=torch",
                             "int64[1000000000] permutation profile=numpy-default"}) {
    EXPECT_TRUE(Fails(GeneratorFor(recipe).FindNextPosition(&cancellation), "cancelled",
                      absl::StatusCode::kCancelled));
  }
}

TEST(ProfileCursor, RefusesABadStartAndStaysAfterABadDraw) {
  for (const char* profile : {"jax", "tensorflow", "megengine", "pytorch", "torch-cuda(sms=0)"}) {
    EXPECT_THROW(Cursor::WithProfile(1, profile), std::invalid_argument) << profile;
  }
  EXPECT_TRUE(Fails(GeneratorFor("float32[2] profile=jax").FindNextPosition(), "key_path"));
  Cursor cursor = Cursor::WithProfile(1, "torch");
  cursor.Draw("float32[1] normal");
  const std::string with_spare = cursor.profile();
  EXPECT_TRUE(with_spare.starts_with("torch(spare="));
  EXPECT_THROW(cursor.Draw("float32[1] gamma(2)"), std::invalid_argument);
  EXPECT_EQ(cursor.profile(), with_spare);
  EXPECT_EQ(cursor.counter().offset, 4);
}

}  // namespace
}  // namespace tensorwell::test
