// The pinned bytes of every released stream version. If this fails, the code is wrong: the digests
// are never made again.

#include <cfenv>
#include <iostream>
#include <limits>
#include <set>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "tensorwell/core/sha256.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

void ExpectGoldenDigests() {
  static const std::vector<Golden> goldens = ReadGoldens();
  for (const Golden& golden : goldens) {
    EXPECT_EQ(Sha256Hex(Make(golden.recipe).bytes()), golden.sha256) << golden.recipe;
  }
}

void FlushSubnormals() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#else
  __asm__ volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24));
#endif
}

class GoldenTest : public ::testing::Test {
  void TearDown() override { std::fesetenv(FE_DFL_ENV); }
};

TEST_F(GoldenTest, DigestsHoldOnEveryTarget) {
  OnEveryTarget([] {
    std::cout << "Vector target " << VectorTarget() << '\n';
    ExpectGoldenDigests();
  });
}

TEST_F(GoldenTest, DigestsHoldInEveryRoundingMode) {
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    ASSERT_EQ(std::fesetround(mode), 0);
    OnEveryTarget(ExpectGoldenDigests);
    EXPECT_EQ(std::fegetround(), mode);
  }
}

TEST_F(GoldenTest, DigestsHoldWithFlushToZero) {
  FlushSubnormals();
  OnEveryTarget(ExpectGoldenDigests);
  const volatile float least = std::numeric_limits<float>::min();
  const volatile float half = least / 2;
  EXPECT_EQ(half, 0) << "the caller's setting was not put back";
}

TEST_F(GoldenTest, PrintedRecipesGiveTheSameTensor) {
  for (const Golden& golden : ReadGoldens()) {
    const Generator first = Must(Generator::Create(Must(ParseRecipe(golden.recipe))));
    const Generator second = Must(Generator::Create(Must(ParseRecipe(first.recipe()))));
    EXPECT_TRUE(first.spec() == second.spec()) << first.recipe();
    EXPECT_EQ(Sha256Hex(Must(Generate(second.spec())).bytes()), golden.sha256) << first.recipe();
  }
}

TEST_F(GoldenTest, EveryDTypeDistributionStepAndProfileIsPinned) {
  std::set<std::string, std::less<>> pinned;
  for (const Golden& golden : ReadGoldens()) {
    const Spec spec = Must(ParseRecipe(golden.recipe));
    pinned.insert(spec.dtype.name());
    const Distribution distribution = spec.distribution.value_or(Distribution{});
    pinned.insert(distribution.name);
    for (const Step& step : distribution.steps) pinned.insert(step.name);
    if (spec.profile) pinned.insert(spec.profile->name);
  }
  for (const DType dtype : NamedDTypes()) EXPECT_TRUE(pinned.contains(dtype.name()));
  for (const auto signatures : {DistributionSignatures(), StepSignatures(), ProfileSignatures()}) {
    for (const Signature& one : signatures) EXPECT_TRUE(pinned.contains(one.name)) << one.name;
  }
}

}  // namespace
}  // namespace tensorwell::test
