// The calls as people write them: C++'s own types, default arguments, and bad parameters.

#include "tensorwell/core/element.h"
#include "tensorwell/tests/support/core.h"

namespace {
struct OwnHalf {
  uint16_t bits;
};
}  // namespace

template <>
inline constexpr auto tensorwell::kElementDType<OwnHalf> = tensorwell::DTypeIds::kFloat16;

namespace tensorwell::test {
namespace {

constexpr Elements kX{.seed = 42, .stream = 3, .offset = 5};

void ExpectSame(const std::string& dtype, const std::string& distribution, auto call) {
  std::string bytes;
  for (uint64_t i = 0; i < 50; ++i) {
    const auto value = call(i);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  const std::string recipe = dtype + "[50] " + distribution + " seed=42 stream=3 offset=5";
  EXPECT_EQ(bytes, BytesOf(Make(recipe))) << recipe;
}

TEST(ElementCallsTest, DefaultsAreThoseOfRecipes) {
  ExpectSame("uint32", "bits", [](auto i) { return kX.Word(i); });
  ExpectSame("float32", "uniform", [](auto i) { return kX.Uniform<float>(i); });
  ExpectSame("int16", "uniform", [](auto i) { return kX.Uniform<int16_t>(i); });
  ExpectSame("int64", "uniform(-5,9)", [](auto i) { return kX.Uniform<long long>(i, -5, 9); });
  ExpectSame("bool", "bernoulli", [](auto i) { return kX.Bernoulli(i); });
  ExpectSame("float64", "normal", [](auto i) { return kX.Normal<double>(i); });
  ExpectSame("float32", "truncated_normal(1,0.3)",
             [](auto i) { return kX.TruncatedNormal<float>(i, 1, 0.3); });
}

TEST(ElementCallsTest, AProgramsOwnTypeCanNameItsDType) {
  ExpectSame("float16", "normal", [](auto i) { return kX.Normal<OwnHalf>(i); });
}

TEST(ElementCallsDeathTest, ParametersThatLeaveNothingToDrawEndTheProgram) {
  EXPECT_DEATH(kX.Uniform<float>(0, 1, 1), "a value of the dtype in");
  EXPECT_DEATH(kX.Uniform<float>(0, 0, 1e39), "finite bounds");
  EXPECT_DEATH(kX.Uniform<int8_t>(0, 0, 129), "holds all of");
  EXPECT_DEATH(kX.Uniform<uint8_t>(0, -1, 5), "holds all of");
  EXPECT_DEATH(kX.Bernoulli(0, NAN), "p from 0 to 1");
  EXPECT_DEATH(kX.Normal<float>(0, 0, -1), "stddev of 0 or more");
  EXPECT_DEATH(kX.TruncatedNormal<int>(0, 0, 1, 0.2, 0.8), "a value of the dtype in");
  EXPECT_DEATH(kX.TruncatedNormal<float>(0, 0, 1, NAN, 1), "a value of the dtype in");
  EXPECT_DEATH(kX.TruncatedNormal<float>(0, 0, 0, 1, 2), "that it can reach");
}

}  // namespace
}  // namespace tensorwell::test
