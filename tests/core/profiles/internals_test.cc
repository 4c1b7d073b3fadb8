// The parts beneath the profiles: jump-ahead, the cursor that rejects, and the array functions.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/engines/jump.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/xoroshiro.h"
#include "tensorwell/core/kernel/array_math.h"
#include "tensorwell/core/profiles/erf.h"
#include "tensorwell/core/profiles/shifting_draws.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::internal {
namespace {

template <class Check>
void OnEveryTarget(const Check& check) {
  const std::string original = VectorTarget();
  for (const std::string& target : VectorTargets()) {
    SCOPED_TRACE(target);
    test::Must(SetVectorTarget(target));
    check();
  }
  test::Must(SetVectorTarget(original));
}

template <class Engine>
std::vector<uint64_t> Take(Engine& engine, size_t count = 1300) {
  std::vector<typename Engine::Word> words(count);
  engine.Generate(words);
  return {words.begin(), words.end()};
}

TEST(Mt19937, EqualsTheStandardLibrary) {
  OnEveryTarget([] {
    for (const uint32_t seed : {0U, 5489U, UINT32_MAX}) {
      Seekable<Mt19937> engine(seed);
      // Steps and jumps, forward and back, around the ends of blocks.
      for (const uint64_t position : {0, 623, 624, 1, 70'000, 2'200'000, 5, 1247}) {
        std::mt19937 reference(seed);
        reference.discard(position);
        std::vector<uint64_t> wanted(1300);
        std::ranges::generate(wanted, reference);
        engine.Seek(position);
        ASSERT_EQ(Take(engine), wanted) << "seed " << seed << " at " << position;
      }
      EXPECT_EQ(engine.jumps().misses(), 2);
    }
  });
}

template <class Engine>
class JumpAhead : public ::testing::Test {};
using JumpingEngines = ::testing::Types<Mt19937, Xoroshiro128Plus>;
TYPED_TEST_SUITE(JumpAhead, JumpingEngines);

TYPED_TEST(JumpAhead, EqualsStepping) {
  for (const int64_t distance : {0, 1, -1, 127, 128, -129, 19'936, 19'937, -19'938, 1'000'003}) {
    TypeParam stepped(7);
    stepped.Skip(30'000);
    TypeParam jumped = stepped;
    stepped.Skip(distance);
    jumped.Jump(JumpPolynomial(TypeParam::Characteristic(), distance));
    EXPECT_EQ(Take(jumped), Take(stepped)) << distance;
  }
}

TYPED_TEST(JumpAhead, FarJumpsAddUpAndUndo) {
  const absl::uint128 far = (absl::uint128(1) << 65) + 12345;
  Seekable<TypeParam> direct(7);
  const auto first = Take(direct);
  direct.Seek(far);
  Seekable<TypeParam> in_stages(7);
  in_stages.Seek(uint64_t{1} << 61);
  in_stages.Seek(far + 999'999'999'999);
  in_stages.Seek(far);
  const auto there = Take(direct);
  EXPECT_EQ(Take(in_stages), there);
  EXPECT_NE(there, first);
  in_stages.Seek(0);
  EXPECT_EQ(Take(in_stages), first);
}

TYPED_TEST(JumpAhead, ShortGapsAreSteppedAndStridesReuseTheirPolynomial) {
  Seekable<TypeParam> engine(7);
  for (int i = 0; i < 20; ++i) engine.Seek(engine.position() + 100 + i);
  EXPECT_EQ(engine.jumps().misses(), 0);
  for (int i = 0; i < 20; ++i) engine.Seek(engine.position() + (uint64_t{1 + i % 2U} << 40));
  EXPECT_EQ(engine.jumps().misses(), 2);
}

TEST(JumpPolynomial, XoroshiroHasThePublishedJump) {
  // The constants of jump() in Blackman and Vigna's xoroshiro128plus.c of 2016: 2^64 steps.
  uint64_t bits[2] = {};
  for (const int term : JumpPolynomial(Xoroshiro128Plus::Characteristic(), absl::int128(1) << 64)) {
    bits[term / 64] |= uint64_t{1} << term % 64;
  }
  EXPECT_EQ(bits[0], 0xBEAC0467EBA5FACB);
  EXPECT_EQ(bits[1], 0xD86B048B86AA9922);
}

TEST(ShiftingSource, ReadsBackwardsInLinearTime) {
  // Enough tiles that the checkpoints are thinned twice. Each takes one word, or two after an odd
  // one, and reports its position.
  constexpr uint64_t kTiles = 200'000;
  uint64_t draws = 0;
  const auto draw = [&](profiles::WordReader& words, size_t, std::byte* out) {
    const auto position = static_cast<uint64_t>(words.position() / sizeof(uint32_t));
    std::memcpy(out, &position, sizeof(position));
    if (words.Next() % 2 == 1) words.Next();
    ++draws;
  };
  const Source source =
      profiles::MakeShiftingSource({.stream = profiles::TwisterWords(0, {}),
                                    .usage = {.scalar_count = kTiles * kTileScalars},
                                    .scalar_bytes = 8,
                                    .draw = draw});
  std::vector<uint64_t> wanted;
  std::mt19937 reference(0);
  for (uint64_t position = 0; wanted.size() < kTiles; ++position) {
    wanted.push_back(position);
    if (reference() % 2 == 0) continue;
    reference();
    ++position;
  }

  const auto cursor = source.sequence->NewCursor();
  for (uint64_t tile = kTiles; tile-- > 0;) {
    uint64_t position = 0;
    ASSERT_TRUE(
        cursor->Read(tile * kTileScalars, 1, reinterpret_cast<std::byte*>(&position), nullptr));
    ASSERT_EQ(position, wanted[tile]) << tile;
  }
  EXPECT_LE(draws, 3 * kTiles);
}

constexpr size_t kSamples = 1 << 15;

template <class T, class Make>
std::vector<T> Samples(const Make& make) {
  std::mt19937_64 random(1);
  std::vector<T> samples(kSamples);
  for (size_t i = 0; i < kSamples; ++i) {
    samples[i] = static_cast<T>(make(i, static_cast<double>((random() >> 11) + 1) * 0x1p-53));
  }
  return samples;
}

// The worst error of `got`, in units of the last place of `exact(argument)`.
template <class T, class Exact>
double WorstUlps(const std::vector<T>& arguments, const std::vector<T>& got, const Exact& exact) {
  long double worst = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const long double wanted = exact(static_cast<long double>(arguments[i]), got[i]);
    if (wanted == got[i]) continue;
    if (!std::isfinite(got[i]) || wanted == 0) return std::numeric_limits<double>::infinity();
    const int last_place = std::ilogb(wanted) + 1 - std::numeric_limits<T>::digits;
    worst = std::max(worst, std::ldexp(std::abs(got[i] - wanted), -last_place));
  }
  return static_cast<double>(worst);
}

template <class T>
void ExpectSinCosWithin(double ulps) {
  // Half of the angles close in on the zeros, from both sides.
  const auto angles = Samples<T>([](size_t i, double u) {
    if (i % 2 == 0) return 2 * std::numbers::pi * u;
    const double zero = static_cast<double>(i % 5) * std::numbers::pi / 2;
    return std::clamp(zero + std::ldexp(u - 0.5, -static_cast<int>(i % 61)), 0.0,
                      2 * std::numbers::pi);
  });
  std::vector<T> sines(kSamples);
  std::vector<T> cosines(kSamples);
  math::SinCos(angles.data(), kSamples, sines.data(), cosines.data());
  EXPECT_LE(WorstUlps(angles, sines, [](long double x, T) { return std::sin(x); }), ulps);
  EXPECT_LE(WorstUlps(angles, cosines, [](long double x, T) { return std::cos(x); }), ulps);
}

template <class T>
std::vector<T> Fractions() {
  return Samples<T>([](size_t i, double u) {
    const double small = std::ldexp(u, -static_cast<int>(i % 53));
    return std::max(i % 2 == 0 ? small : 1 - small, 0x1p-53);
  });
}

template <class T>
void ExpectRadiiWithin(double ulps) {
  const auto u = Fractions<T>();
  auto radii = u;
  math::Radii(radii.data(), kSamples);
  EXPECT_LE(WorstUlps(u, radii, [](long double x, T) { return std::sqrt(-2 * std::log(x)); }),
            ulps);
}

template <class T>
void ExpectInverseErfWithin(double ulps, T greatest) {
  auto x = Fractions<T>();
  for (size_t i = 0; i < kSamples; ++i) x[i] = std::min(x[i], greatest) * (i % 3 == 0 ? -1 : 1);
  auto y = x;
  math::InverseErf(y.data(), kSamples);
  // Newton's method, on erfc where erf has no digits left.
  const auto exact = [](long double target, T start) {
    long double root = std::abs(start);
    const long double size = std::abs(target);
    for (int step = 0; step < 2; ++step) {
      const long double excess = size < 0.5 ? std::erf(root) - size : (1 - size) - std::erfc(root);
      root -= excess * std::exp(root * root) / (2 * std::numbers::inv_sqrtpi_v<long double>);
    }
    return std::copysign(root, target);
  };
  EXPECT_LE(WorstUlps(x, y, exact), ulps);
}

TEST(ArrayMath, IsAsAccurateAsItsHeaderSays) {
  if (std::numeric_limits<long double>::digits < 64) GTEST_SKIP() << "needs a wider long double";
  ExpectSinCosWithin<float>(0.500001);
  ExpectSinCosWithin<double>(1);
  ExpectRadiiWithin<float>(1);
  ExpectRadiiWithin<double>(2);
  ExpectInverseErfWithin<float>(8, 0.99F);  // Beyond, rounding x * x costs what it does in XLA.
  ExpectInverseErfWithin<double>(4, 1 - 0x1p-53);

  const auto x = Fractions<float>();
  auto logs = x;
  math::Logs(logs.data(), kSamples);
  EXPECT_LE(WorstUlps(x, logs, [](long double u, float) { return std::log(u); }), 0.500001);

  const auto wide = Fractions<double>();
  auto wide_logs = wide;
  math::Logs(wide_logs.data(), kSamples);
  EXPECT_LE(WorstUlps(wide, wide_logs, [](long double u, double) { return std::log(u); }), 0.502);

  const auto points = Samples<double>([](size_t, double u) { return 14 * u - 7; });
  auto erfs = points;
  std::ranges::transform(points, erfs.begin(), profiles::Erf);
  EXPECT_LE(WorstUlps(points, erfs, [](long double u, double) { return std::erf(u); }), 4);
}

// The quick formula for float32 must not change what profiles have always made.
TEST(ArrayMath, SingleSinesAreTheDoublesRounded) {
  auto angles = Samples<float>([](size_t, double u) { return 2 * std::numbers::pi * u; });
  // Of all the angles, the quick formula alone would misround only a few, such as these.
  std::ranges::copy(std::array{0x1.000002p-12F, 0x1.a3ad16p-10F, 0x1.30d75ap-8F, 0x1.bf4e1cp-3F},
                    angles.begin());
  const std::vector<double> wide(angles.begin(), angles.end());
  std::vector<uint8_t> is_cosine(kSamples);
  for (size_t i = 0; i < kSamples; ++i) is_cosine[i] = i % 3 == 0 ? 1 : 0;
  OnEveryTarget([&] {
    std::vector<double> sines(kSamples), cosines(kSamples);
    math::SinCos(wide.data(), kSamples, sines.data(), cosines.data());
    std::vector<float> single_sines(kSamples), single_cosines(kSamples), products(kSamples, 2);
    math::SinCos(angles.data(), kSamples, single_sines.data(), single_cosines.data());
    math::MultiplyBySinOrCos(products.data(), kSamples, angles.data(), is_cosine.data());
    for (size_t i = 0; i < kSamples; ++i) {
      ASSERT_EQ(single_sines[i], static_cast<float>(sines[i])) << angles[i];
      ASSERT_EQ(single_cosines[i], static_cast<float>(cosines[i])) << angles[i];
      ASSERT_EQ(products[i], 2 * (is_cosine[i] != 0 ? single_cosines : single_sines)[i]);
    }
  });
}

TEST(ArrayMath, RemaindersAreExact) {
  OnEveryTarget([] {
    std::mt19937 random(1);
    for (const uint32_t divisor : {1U, 2U, 3U, 100U, 641U, 1U << 16, 0x55555556U, 0x7FFFFFFFU,
                                   0x80000000U, 0x80000001U, UINT32_MAX}) {
      const uint32_t last = UINT32_MAX / divisor * divisor;
      std::vector<uint32_t> words = {0, divisor - 1, divisor, last - 1, last, UINT32_MAX};
      while (words.size() < 1024) words.push_back(random());
      std::vector<uint32_t> remainders = words;
      math::Remainders(remainders.data(), remainders.size(), divisor);
      for (uint32_t& word : words) word %= divisor;
      EXPECT_EQ(remainders, words) << divisor;
    }
  });
}

TEST(ArrayMath, FusedMultiplyAddRoundsOnce) {
  OnEveryTarget([] {
    // The exact result lies just above a tie, where even a float64 sum would round it.
    std::vector<float> singles(16, 1 + 0x1p-12F);
    math::FusedMultiplyAdd(singles.data(), 16, 1 + 0x1p-12F, 0x1p-80F);
    EXPECT_EQ(singles, std::vector<float>(16, 1 + 0x1p-11F + 0x1p-23F));
    std::vector<double> doubles(16, 1 + 0x1p-30);
    math::FusedMultiplyAdd(doubles.data(), 16, 1 - 0x1p-30, -1);
    EXPECT_EQ(doubles, std::vector<double>(16, -0x1p-60));
  });
}

TEST(ArrayMath, RoundToHalfRoundsToNearestEvenOrInfinity) {
  // Every exponent, with fractions short enough that many are ties.
  const auto x = Samples<float>([](size_t i, double u) {
    return std::ldexp(std::trunc((u - 0.5) * 0x1p14) - 1.0 / 64 * (i % 2),
                      static_cast<int>(i % 265) - 150);
  });
  OnEveryTarget([&] {
    for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
      auto rounded = x;
      math::RoundToHalf(rounded.data(), kSamples, dtype);
      for (size_t i = 0; i < kSamples; ++i) {
        double wanted = RoundToDType(x[i], dtype);
        if (std::abs(wanted) > FormatOf(dtype).greatest) wanted *= HUGE_VAL;
        ASSERT_EQ(rounded[i], wanted) << x[i] << " in " << dtype.name();
      }
    }
  });
}

}  // namespace
}  // namespace tensorwell::internal
