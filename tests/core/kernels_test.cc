// The pieces under the samplers, each against a reference: engines, functions and narrowing.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "nlohmann/json.hpp"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/kernel/conversion.h"
#include "tensorwell/core/kernel/math.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::internal {
namespace {

using test::Must;
using test::OnEveryTarget;

TEST(EngineTest, MatchesRandom123) {
  const auto vectors = nlohmann::json::parse(std::ifstream(test::DataPath("engines.json")));
  int checked = 0;
  for (const auto& one : vectors["cases"]) {
    const std::string engine = one["engine"];
    if (engine != "philox4x32-10" && engine != "ars7" && engine != "threefry2x32-20") continue;
    absl::uint128 counter = 0;
    for (const char digit : one["counter"].get<std::string>())
      counter = counter * 10 + (digit - '0');
    std::vector<uint32_t> words;
    for (const std::string hex : one["words_hex"]) words.push_back(std::stoul(hex, nullptr, 16));
    const std::string recipe = absl::StrFormat(
        "uint32[1000] bits seed=%s stream=%d offset=%d engine=%s", one["key"].get<std::string>(),
        absl::Uint128High64(counter), absl::Uint128Low64(counter), engine);
    OnEveryTarget([&] {
      // The long read takes the consecutive kernel, and the short one the scattered.
      std::vector<uint32_t> whole = test::Values<uint32_t>(recipe);
      whole.resize(words.size());
      EXPECT_EQ(whole, words) << recipe;
      EXPECT_EQ(test::Values<uint32_t>(recipe, absl::StrFormat(":%d", words.size())), words);
    });
    ++checked;
  }
  EXPECT_EQ(checked, 28);
}

TEST(EngineTest, PhiloxKernelsCarryAsTheScalarDoes) {
  OnEveryTarget([] {
    for (const int bit : {0, 32, 63, 64, 96, 128}) {
      const absl::uint128 base = (bit == 128 ? 0 : absl::uint128(1) << bit) - 1000;
      for (const size_t count : {1, 9, 200, 256}) {
        for (const uint64_t first : {0, 700, 900, 1000}) {
          std::vector<uint64_t> groups(kTileGroups);
          for (size_t i = 0; i < groups.size(); ++i) groups[i] = first + i * i * i * i * i * i * i;
          for (const Tile& tile : {Tile{count, first}, Tile{count, 0, groups.data()}}) {
            std::vector<uint32_t> words(kTileScalars);
            PhiloxBlocks(0x0123456789ABCDEF, base, tile, words.data());
            for (size_t i = 0; i < count; ++i) {
              const auto block = PhiloxBlock(0x0123456789ABCDEF, base + tile.group(i));
              ASSERT_TRUE(std::equal(block.begin(), block.end(), &words[4 * i])) << bit << " " << i;
            }
          }
        }
      }
    }
  });
}

// The worst error, in units of the last place, at points spread evenly over the floats of
// [low, high] (which share a sign) and over its length. long double has at least 11 more bits.
template <class T>
double WorstUlps(T (*ours)(T), long double (*exact)(long double), T low, T high) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto [first, last] = std::minmax({std::bit_cast<Bits>(low), std::bit_cast<Bits>(high)});
  std::mt19937_64 random(1);
  double worst = 0;
  for (int i = 0; i < 100'000; ++i) {
    T x = std::bit_cast<T>(static_cast<Bits>(first + random() % (last - first)));
    if (i % 2 == 1) x = std::lerp(low, high, static_cast<T>(random() >> 40) * T{0x1p-24});
    if (i < 2) x = i == 0 ? low : high;
    const long double wanted = exact(x);
    const int exponent = std::max(std::ilogb(wanted), std::numeric_limits<T>::min_exponent - 1);
    const long double ulp = std::ldexp(1.0L, exponent + 1 - std::numeric_limits<T>::digits);
    const auto error = static_cast<double>(std::abs(ours(x) - wanted) / ulp);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

long double ExactSinPi(long double x) { return sinl(std::numbers::pi_v<long double> * x); }

TEST(MathTest, ErrorsAreWithinTheirStatedBounds) {
  EXPECT_LE(WorstUlps<float>(math::Log, logl, 0x1p-126F, 0x1p127F), 2);
  EXPECT_LE(WorstUlps<float>(math::Log, logl, 0.25, 4), 2);
  EXPECT_LE(WorstUlps<double>(math::Log, logl, 0x1p-1074, 0x1.fffffffffffffp1023), 2);
  EXPECT_LE(WorstUlps<double>(math::Log, logl, 0.25, 4), 2);
  EXPECT_LE(WorstUlps<double>(math::Log1p, log1pl, -1 + 0x1p-53, -0x1p-1074), 3);
  EXPECT_LE(WorstUlps<double>(math::Log1p, log1pl, 0x1p-1074, 1e300), 3);
  EXPECT_LE(WorstUlps<double>(math::Log1p, log1pl, 0.01, 4), 3);
  EXPECT_LE(WorstUlps<double>(math::Exp, expl, -760, -1e-20), 1.5);
  EXPECT_LE(WorstUlps<double>(math::Exp, expl, 1e-20, 709.78), 1.5);
  EXPECT_LE(WorstUlps<double>(math::Expm1, expm1l, -40, -0x1p-1074), 5);
  EXPECT_LE(WorstUlps<double>(math::Expm1, expm1l, 0x1p-1074, 2), 5);
  EXPECT_LE(WorstUlps<float>(math::SinPi, ExactSinPi, 0x1p-32F, 0.5), 3.5);
  EXPECT_LE(WorstUlps<double>(math::SinPi, ExactSinPi, 0x1p-64, 0.5), 5);
}

TEST(MathTest, EndsAreExact) {
  OnEveryTarget([] {
    EXPECT_EQ(math::Log(1.0), 0);
    EXPECT_EQ(math::Log(1.0F), 0);
    EXPECT_EQ(math::Exp(0), 1);
    EXPECT_EQ(math::Exp(-INFINITY), 0);
    EXPECT_EQ(math::Exp(INFINITY), INFINITY);
    EXPECT_EQ(math::Expm1(-INFINITY), -1);
  });
}

// Between each value of the dtype and the next: the value, the tie, and the floats beside the tie.
TEST(NarrowingTest, RoundsToNearestEvenBetweenEveryPairOfValues) {
  for (const DType dtype :
       {DType::kFloat16, DType::kBfloat16, DType::kFloat8E4M3Fn, DType::kFloat8E5M2}) {
    std::vector<float> inputs;
    std::vector<uint32_t> wanted;
    const uint32_t sign = 1U << (8 * dtype.size() - 1);
    const auto add = [&](float input, uint32_t code) {
      inputs.insert(inputs.end(), {input, -input});
      wanted.insert(wanted.end(), {code, code | sign});
    };
    uint32_t code = 0;
    for (; DecodeSmallFloat(code, dtype) < GreatestFloat(dtype); ++code) {
      const double value = DecodeSmallFloat(code, dtype);
      const auto tie = static_cast<float>((value + DecodeSmallFloat(code + 1, dtype)) / 2);
      add(static_cast<float>(value), code);
      add(std::nextafter(tie, 0.0F), code);
      add(tie, code + code % 2);
      add(std::nextafter(tie, INFINITY), code + 1);
    }
    add(INFINITY, code);
    add(0x1.fffffep127F, code);
    inputs.resize(RoundUp(inputs.size(), kTileScalars));
    OnEveryTarget([&] {
      std::vector<std::byte> out(inputs.size() * dtype.size());
      for (size_t i = 0; i < inputs.size(); i += kTileScalars) {
        WriteFloats(&inputs[i], kTileScalars, FloatRange::Finite(dtype), &out[i * dtype.size()]);
      }
      for (size_t i = 0; i < wanted.size(); ++i) {
        uint32_t got = 0;
        std::memcpy(&got, &out[i * dtype.size()], dtype.size());
        ASSERT_EQ(got, wanted[i]) << dtype.name() << " " << inputs[i];
      }
    });
  }
}

// `count` is a multiple of kTileScalars.
std::vector<std::byte> Converted(const void* in, DType from, size_t count, DType to) {
  std::vector<std::byte> out(count * to.size());
  for (size_t i = 0; i < count; i += kTileScalars) {
    EXPECT_TRUE(ConvertScalars(static_cast<const std::byte*>(in) + i * from.size(), from,
                               kTileScalars, to, &out[i * to.size()]));
  }
  return out;
}

TEST(ConversionTest, EveryCodeOfEverySmallFloatWidensExactlyAndComesBack) {
  for (const auto& row : kDTypeRows) {
    const DType dtype = row.id;
    if (!dtype.is_real_float() || dtype.size() > 2) continue;
    const size_t count = RoundUp(ValueMask(dtype) + 1, kTileScalars);
    std::vector<std::byte> codes(count * dtype.size()), returned(codes.size());
    std::vector<double> doubles(count);
    for (size_t i = 0; i < count; ++i) {
      const auto code = static_cast<uint32_t>(i & ValueMask(dtype));
      const double value = DecodeSmallFloat(code, dtype);
      const uint64_t back = std::isnan(value) ? NanBits(dtype).value_or(0) : code;
      doubles[i] = std::isnan(value) ? NAN : value;
      std::memcpy(&codes[i * dtype.size()], &code, dtype.size());
      std::memcpy(&returned[i * dtype.size()], &back, dtype.size());
    }
    const std::vector<float> singles(doubles.begin(), doubles.end());
    const auto check = [&](DType wide, std::span<const std::byte> values) {
      EXPECT_TRUE(std::ranges::equal(Converted(codes.data(), dtype, count, wide), values))
          << dtype.name() << " to " << wide.name();
      EXPECT_TRUE(Converted(values.data(), wide, count, dtype) == returned)
          << wide.name() << " to " << dtype.name();
    };
    OnEveryTarget([&] {
      check(DType::kFloat32, std::as_bytes(std::span(singles)));
      check(DType::kFloat64, std::as_bytes(std::span(doubles)));
    });
  }
}

// Real words, but for the first planes, where each is all zeros or all ones by a bit of `pattern`.
class ExtremePlanes final : public Planes {
 public:
  explicit ExtremePlanes(uint32_t pattern) : pattern_(pattern) {}

  void Read(uint64_t plane, const Tile& tile, uint32_t* out) const override {
    real_->Read(plane, tile, out);
    if (plane >= 16) return;
    // Odd scalars go by a second bit, so that a Box-Muller pair meets every case.
    for (size_t i = 0; i < tile.padded_count() * kGroupScalars; ++i) {
      out[i] = (pattern_ >> (plane + 16 * (i % 2)) & 1) != 0 ? UINT32_MAX : 0;
    }
  }
  absl::uint128 CounterAfter(absl::uint128 words) const override { return words; }

 private:
  uint32_t pattern_;
  std::unique_ptr<const Planes> real_ = MakePlanes(Engine::kPhilox4x32, 1, 0);
};

void ExpectWithin(DType dtype, std::string_view distribution, double least, double greatest) {
  std::mt19937 random(1);
  for (int i = 0; i < 40; ++i) {
    const uint32_t pattern = i == 0 ? 0 : i == 1 ? UINT32_MAX : random();
    Distribution call = Must(ParseDistribution(distribution));
    const auto sampler = Must(CompileDistribution(call, {dtype, {32}, 32, 0}));
    sampler->Attach(std::make_unique<ExtremePlanes>(pattern));
    alignas(64) std::byte out[32 * sizeof(double)];
    sampler->Sample({.count = 8}, out);
    for (size_t j = 0; j < 32; ++j) {
      const double value = LoadScalar(dtype, out + j * dtype.size()).ToDouble();
      ASSERT_TRUE(value >= least && value <= greatest)
          << dtype.name() << " " << distribution << " gave " << value << " for " << pattern;
    }
  }
}

TEST(SamplerTest, ExtremeWordsGiveFiniteValuesInBounds) {
  constexpr double kBelowOne = 1 - 0x1p-53;
  OnEveryTarget([] {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kBfloat16}) {
      ExpectWithin(dtype, "uniform", 0, kBelowOne);
      ExpectWithin(dtype, "uniform(-3e38,3e38)", -3e38, 3e38);
      ExpectWithin(dtype, "normal", -9.5, 9.5);
      ExpectWithin(dtype, "lognormal(0,100)", 0, GreatestFloat(dtype));
      ExpectWithin(dtype, "binomial(20,0.3)", 0, 20);
      ExpectWithin(dtype, "binomial(100,0.5)", 0, 100);
      ExpectWithin(dtype, "zipf(0,200)", 1, 200);
      ExpectWithin(dtype, "zipf(3,200)", 1, 200);
      ExpectWithin(dtype, "dirichlet(1e-200)", 0, 1);
      ExpectWithin(dtype, "truncated_normal", -2, 2);
      ExpectWithin(dtype, "truncated_normal(0,1,-0.1,0.1)", -0.1, 0.1);
      ExpectWithin(dtype, "truncated_normal(0,1,5,inf)", 5, 13);
      ExpectWithin(dtype, "exponential", 0, 37);
      ExpectWithin(dtype, "exponential(1,0.3)", 0, 0.3);
      ExpectWithin(dtype, "log_uniform(0.001,1)", 0.001, kBelowOne);
      for (const char* gamma : {"gamma(1)", "gamma(0.001)", "gamma(1e-300)"}) {
        ExpectWithin(dtype, gamma, 0, 200);
      }
      for (const char* beta : {"beta(1,1)", "beta(0.01,0.01)", "beta(1e-320,3e38)"}) {
        ExpectWithin(dtype, beta, 0, 1);
      }
    }
    ExpectWithin(DType::kInt32, "uniform(-3,4)", -3, 3);
    ExpectWithin(DType::kInt64, "uniform(1,3e9)", 1, 3e9 - 1);
    ExpectWithin(DType::kBool, "bernoulli(0)", 0, 0);
    ExpectWithin(DType::kBool, "bernoulli(1)", 1, 1);
    ExpectWithin(DType::kInt32, "exponential(0.5,9)", 1, 9);
    ExpectWithin(DType::kInt32, "poisson(0)", 0, 0);
    ExpectWithin(DType::kInt32, "poisson(0.001)", 0, 6);
    ExpectWithin(DType::kInt32, "poisson(9.9)", 0, 55);
    ExpectWithin(DType::kInt64, "poisson(10)", 0, 200);
    ExpectWithin(DType::kInt64, "poisson(1e12)", 1e12 - 2e7, 1e12 + 2e7);
    ExpectWithin(DType::kInt32, "categorical([0,1,3,0])", 1, 2);
    ExpectWithin(DType::kInt32, "permutation", 0, 31);
  });
}

}  // namespace
}  // namespace tensorwell::internal
