// Elements gives the library's bytes, however it was compiled.

#include <optional>
#include <set>

#include "tensorwell/core/sha256.h"
#include "tensorwell/tests/core/element/request.h"
#include "tensorwell/tests/support/portable_recipes.h"

namespace tensorwell::test {
namespace {

// Nothing where Elements has no such call.
std::optional<Request> RequestFor(const Spec& spec) {
  if (spec.profile || spec.engine != Engine::kPhilox4x32 || spec.dtype.is_string()) return {};
  const Distribution& distribution = *spec.distribution;
  const DType scalar = spec.dtype.scalar();
  if (!distribution.steps.empty() || distribution.arguments.size() > 4) return {};
  Request request{.elements = {spec.seed, spec.stream, spec.counter_offset}, .scalar = scalar.id()};
  std::vector<Number> numbers;
  for (const Argument& argument : distribution.arguments) {
    if (!std::holds_alternative<Number>(argument.value)) return {};
    numbers.push_back(std::get<Number>(argument.value));
    request.reals[numbers.size() - 1] = numbers.back().ToDouble();
  }

  if (distribution.name == "uniform" && scalar.is_integer()) {
    const absl::int128 low = numbers[0].ToInteger().value_or(0);
    const absl::int128 high = numbers[1].ToInteger().value_or(0);
    const bool whole = high - low == absl::int128{1} << scalar.row().bits;
    if (!whole && high > (scalar == DType::kUint64 ? UINT64_MAX : uint64_t{INT64_MAX})) return {};
    request.method = whole ? Request::kWholeRange : Request::kUniform;
    request.low = absl::Int128Low64(low);
    request.high = absl::Int128Low64(high);
    return request;
  }
  for (const auto& [name, method] : {std::pair{"bits", Request::kBits},
                                     {"bernoulli", Request::kBernoulli},
                                     {"uniform", Request::kUniform},
                                     {"normal", Request::kNormal},
                                     {"truncated_normal", Request::kTruncatedNormal}}) {
    request.method = method;
    if (distribution.name == name) return request;
  }
  return {};
}

std::string MakeBytes(const Request& request, DType dtype, uint64_t first, uint64_t count) {
  const size_t parts = dtype.scalar_count();
  const size_t bits = 8 * dtype.size() / parts;
  const std::vector<uint64_t> scalars = MakeScalars(request, first * parts, count * parts);
  std::string bytes(count * dtype.size(), '\0');
  for (size_t at = 0; at < 8 * bytes.size(); at += std::min<size_t>(bits, 8)) {
    char& byte = bytes[at / 8];
    byte = static_cast<char>(byte | scalars[at / bits] >> (at % bits) << (at % 8));
  }
  return bytes;
}

TEST(ElementBytesTest, TheFlagsHaveTheirEffectOnPlainArithmetic) {
  const PlainSum sum = MultiplyAndAdd(1 + 0x1p-13F, 1 - 0x1p-13F, -1);
  EXPECT_EQ(sum.value, sum.meant_to_fuse ? -0x1p-26F : 0);
}

TEST(ElementBytesTest, GoldenDigestsHold) {
  std::set<Request::Method> methods;
  std::set<DTypeIds::Id> dtypes;
  for (const Golden& golden : ReadGoldens()) {
    const Generator generator = Open(golden.recipe).generator();
    const std::optional<Request> request = RequestFor(generator.spec());
    if (!request) continue;
    const DType dtype = generator.spec().dtype;
    const std::string bytes = MakeBytes(*request, dtype, 0, generator.element_count());
    EXPECT_EQ(Sha256Hex(std::as_bytes(std::span(bytes))), golden.sha256) << golden.recipe;
    methods.insert(request->method);
    dtypes.insert(dtype.id());
  }
  EXPECT_EQ(methods.size(), Request::kTruncatedNormal + 1);
  EXPECT_EQ(dtypes.size(), kDTypeCount - 1) << "all but strings";
}

TEST(ElementBytesTest, SeededRecipesAgreeWithTheLibraryAnywhereInTheTensor) {
  constexpr uint64_t kCount = 301;
  PortableRecipes recipes(1);
  for (int trial = 0; trial < 4000; ++trial) {
    const std::string recipe = recipes.Next("1000000000000000");
    const Generator generator = Open(recipe).generator();
    const uint64_t first = trial % 2 == 0 ? 0 : recipes.Below(generator.element_count() - kCount);
    const std::optional<Request> request = RequestFor(generator.spec());
    if (!request) FAIL() << recipe;
    ASSERT_TRUE(MakeBytes(*request, generator.spec().dtype, first, kCount) ==
                BytesOf(Make(recipe, absl::StrFormat("%d:%d", first, first + kCount))))
        << recipe << " from " << first;
  }
}

}  // namespace
}  // namespace tensorwell::test
