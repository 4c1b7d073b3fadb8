// However a tensor is cut, its values stay the same.

#include <random>
#include <set>

#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

using absl::StrFormat;

std::string Read(const Reader& reader, uint64_t first, uint64_t count, size_t misalignment = 0) {
  std::vector<std::byte> bytes(misalignment + count * reader.dtype().size());
  Must(reader.Fill(first, std::span(bytes).subspan(misalignment)));
  return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size())
      .substr(misalignment);
}

// The window's elements, picked one by one from the whole.
std::string Pick(const Tensor& whole, const Reader& reader) {
  const std::string all = BytesOf(whole);
  std::string picked;
  for (uint64_t i = 0; i < reader.element_count(); ++i) {
    const std::vector<int64_t> at = TensorCoordinates(reader.window(), i);
    int64_t index = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) index = index * whole.shape()[axis] + at[axis];
    picked.append(all, index * whole.dtype().size(), whole.dtype().size());
  }
  return picked;
}

std::string RandomSlice(const Shape& shape, std::mt19937_64& random) {
  std::string slice;
  for (const int64_t size : shape) {
    const auto index = [&] { return random() % (size + 1); };
    const uint64_t a = index();
    const uint64_t b = index();
    const uint64_t step = 1 + random() % 9;
    const std::array<std::string, 8> choices = {
        ":",
        "::-1",
        StrFormat("%d:%d", std::min(a, b), std::max(a, b)),
        StrFormat("%d:%d", std::min(a, b) / 4 * 4, std::max(a, b) / 4 * 4),
        StrFormat("%d::%d", a / 2, step),
        StrFormat("%d::-%d", a, step),
        size == 0 ? ":" : std::to_string(a % size),
        "None,:"};
    slice += choices[random() % choices.size()] + ",";
  }
  return slice;
}

// Another shape, where the recipe allows one.
Spec Reshaped(const Spec& spec, std::mt19937_64& random) {
  const std::array<Shape, 7> shapes = {
      {{2500}, {3, 700}, {40, 64}, {300, 8}, {5, 1, 6, 12}, {2, 3, 2, 3, 4}, {7, 0, 3}}};
  Spec other = spec;
  other.shape = shapes[random() % shapes.size()];
  other.seed = random() >> 32;
  return spec.dtype.size() <= 16 && Generator::Create(other).ok() ? other : spec;
}

TEST(CutAnywhereTest, RandomWindowsAndRangesEqualTheWhole) {
  std::mt19937_64 random(2);
  const std::vector<std::string> targets = VectorTargets();
  for (const Golden& golden : ReadGoldens("golden.txt")) {
    for (int round = 0; round < 3; ++round) {
      const Spec spec = Reshaped(Must(ParseRecipe(golden.recipe)), random);
      const Tensor whole = Must(Generate(spec));
      const std::string slice = RandomSlice(spec.shape, random);
      SCOPED_TRACE(FormatRecipe(spec) + " [" + slice + "]");
      Must(SetVectorTarget(targets[random() % targets.size()]));
      const Reader reader =
          Must(Must(Generator::Create(spec)).Open(Must(ParseSlice(slice, spec.shape))));
      const std::string wanted = Pick(whole, reader);
      ASSERT_TRUE(Read(reader, 0, reader.element_count()) == wanted);

      const uint64_t first = random() % (reader.element_count() + 1);
      const uint64_t count = random() % (reader.element_count() - first + 1);
      const size_t size = spec.dtype.size();
      ASSERT_TRUE(Read(reader, first, count, random() % 9) ==
                  wanted.substr(first * size, count * size));
      EXPECT_EQ(Must(ParseSlice(FormatSlice(reader.window()), spec.shape)), reader.window());
      Must(SetVectorTarget(targets.front()));
    }
  }
}

// Enough rows that the plan of one tile is used again for the next.
TEST(CutAnywhereTest, ManyShortRowsEqualTheWhole) {
  for (const char* recipe : {"float32[2,700,544] normal", "uint8[2,700,544] bits"}) {
    const Spec spec = Must(ParseRecipe(recipe));
    const Tensor whole = Must(Generate(spec));
    for (const char* slice : {":,:,5", ":,::-1,3:6", ":,:,16:80", ":,::-3,1:65", ":,:,:48",
                              "0,:9,3:513", ":,:,::16", "1,:,::-32"}) {
      SCOPED_TRACE(StrFormat("%s [%s]", recipe, slice));
      const Reader reader =
          Must(Must(Generator::Create(spec)).Open(Must(ParseSlice(slice, spec.shape))));
      const std::string wanted = Pick(whole, reader);
      const uint64_t count = reader.element_count();
      const size_t size = spec.dtype.size();
      EXPECT_TRUE(Read(reader, 0, count) == wanted);
      EXPECT_TRUE(Read(reader, 7, count - 9) == wanted.substr(7 * size, (count - 9) * size));
    }
  }
}

TEST(CutAnywhereTest, ThreadsAndChunksDoNotChangeTheBytes) {
  std::mt19937_64 random(3);
  for (const char* recipe :
       {"bfloat16[700,999] normal", "int16[50000] poisson(50)", "S13[30000]"}) {
    const Reader reader = Must(Must(Generator::Create(Must(ParseRecipe(recipe)))).Open());
    const std::string whole = Read(reader, 0, reader.element_count());
    for (const int threads : {1, 2, 3, 8}) {
      const ReadOptions options{.threads = threads, .chunk_bytes = 100 + random() % 70'000};
      EXPECT_TRUE(BytesOf(Must(Generate(recipe, {}, options))) == whole) << recipe;

      std::string joined = whole.substr(0, 7 * reader.dtype().size());
      const auto append = [&](uint64_t offset, std::span<const std::byte> data) {
        EXPECT_EQ(offset, joined.size());
        EXPECT_LE(data.size(), options.chunk_bytes);
        joined.append(reinterpret_cast<const char*>(data.data()), data.size());
        return absl::OkStatus();
      };
      Must(VisitChunks(reader, {.first = 7}, append, options));
      EXPECT_TRUE(joined == whole) << recipe;
    }
  }
}

TEST(CutAnywhereTest, ShardsReassemble) {
  const char* recipe = "bfloat16[37,53] normal(0,0.02)";
  const std::string whole = BytesOf(Make(recipe));
  using Cuts = std::vector<size_t>;
  for (const Cuts& rows : {Cuts{0, 37}, Cuts{0, 0, 11, 11, 36, 37}}) {
    for (const Cuts& columns : {Cuts{0, 53}, Cuts{0, 1, 1, 20, 53, 53}}) {
      std::string joined(whole.size(), '\0');
      for (size_t r = 1; r < rows.size(); ++r) {
        for (size_t c = 1; c < columns.size(); ++c) {
          const std::string shard = BytesOf(Make(
              recipe, StrFormat("%d:%d,%d:%d", rows[r - 1], rows[r], columns[c - 1], columns[c])));
          const size_t width = 2 * (columns[c] - columns[c - 1]);
          for (size_t row = rows[r - 1]; row < rows[r]; ++row) {
            joined.replace(2 * (row * 53 + columns[c - 1]), width, shard,
                           (row - rows[r - 1]) * width, width);
          }
        }
      }
      EXPECT_TRUE(joined == whole);
    }
  }
}

TEST(CutAnywhereTest, RejectionDoesNotDependOnTheSplit) {
  for (const char* distribution : {"poisson(1)", "poisson(50)", "gamma(0.5)"}) {
    const std::string recipe = StrFormat("float32[1000] %s", distribution);
    for (const int piece : {1, 7, 333}) {
      std::string joined;
      for (int i = 0; i < 1000; i += piece) {
        joined += BytesOf(Make(recipe, StrFormat("%d:%d", i, i + piece)));
      }
      EXPECT_TRUE(joined == BytesOf(Make(recipe))) << recipe << " in pieces of " << piece;
    }
  }
}

TEST(CutAnywhereTest, FarElementsMatchTheScalarEngine) {
  for (const uint64_t offset : {uint64_t{0}, uint64_t{UINT32_MAX - 1}, UINT64_MAX - 1}) {
    const Spec spec{.dtype = DType::kUint32,
                    .shape = {1'000'000'000, 1'000'000'000},
                    .distribution = Distribution{"bits"},
                    .seed = 9,
                    .counter_offset = offset};
    const Reader reader = Must(Must(Generator::Create(spec)).Open());
    for (const int bit : {3, 31, 32, 34, 59}) {
      const uint64_t first = (uint64_t{1} << bit) - 8;
      std::array<uint32_t, 16> words{};
      Must(reader.Fill(first, std::as_writable_bytes(std::span(words))));
      for (uint64_t i = first; i < first + words.size(); ++i) {
        EXPECT_EQ(words[i - first], internal::PhiloxBlock(9, absl::uint128(offset) + i / 4)[i % 4]);
      }
      EXPECT_LT(reader.cost({first, 16}).work, 100);
    }
  }
}

TEST(ShapeIsAViewTest, ShorterTensorsArePrefixes) {
  const std::vector<float> longest = Values<float>("float32[10,20] normal");
  for (const int n : {0, 1, 3, 15, 16, 17, 200}) {
    EXPECT_EQ(Values<float>(StrFormat("float32[%d] normal", n)),
              std::vector(longest.begin(), longest.begin() + n));
  }
  EXPECT_EQ(Values<float>("float32[] normal"), std::vector{longest[0]});
  EXPECT_TRUE(Values<float>("float32[1,0] normal").empty());
}

TEST(SeedTest, NoSeedsCollapse) {
  std::set<std::string> tensors;
  for (const char* seed : {"0", "1", "0x100000001", "0x8000000000000001", "0xffffffffffffffff"}) {
    tensors.insert(BytesOf(Make(StrFormat("float32[8] seed=%s", seed))));
  }
  EXPECT_EQ(tensors.size(), 5);
}

TEST(SeedTest, TheNextCounterContinuesTheStream) {
  for (const char* engine : {"philox4x32", "ars7", "threefry2x32"}) {
    Spec spec =
        Must(ParseRecipe(StrFormat("int32[11] offset=0xffffffffffffffff engine=%s", engine)));
    const Counter next = Must(Generator::Create(spec)).next_counter();
    spec.shape = {20};
    const std::string longer = BytesOf(Must(Generate(spec)));
    spec.shape = {8};
    spec.stream = next.stream;
    spec.counter_offset = next.offset;
    EXPECT_TRUE(BytesOf(Must(Generate(spec))) == longer.substr(12 * 4)) << engine;
  }
}

TEST(TensorParameterTest, EachElementIsWhatItsOwnScalarWouldGive) {
  const std::array values = {"0.3", "0.9", "0.05", "1"};
  for (const char* pattern : {"float32[700,4,2] normal(%s,0.1)", "complex128[700,4,2] normal(1,%s)",
                              "bool[700,4,2] bernoulli(%s)", "float32[700,4,2] gamma(%s,0.1)",
                              "float64[700,4,2] gamma(2,%s)", "float16[700,4,2] beta(2,%s)",
                              "int32[700,4,2] poisson(%s)"}) {
    const auto with = [&](const std::string& value) {
      std::string recipe = pattern;
      return recipe.replace(recipe.find("%s"), 2, value);
    };
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string slice = StrFormat(":,%d", i);
      EXPECT_TRUE(BytesOf(Make(with("[[0.3],[0.9],[0.05],[1]]"), slice)) ==
                  BytesOf(Make(with(values[i]), slice)))
          << pattern;
    }
    EXPECT_TRUE(BytesOf(Make(with("[0.3,0.3]"))) == BytesOf(Make(with("0.3")))) << pattern;
  }
  EXPECT_EQ(Values<int32_t>("int32[999,2] poisson([3,40])", ":,1"),
            Values<int32_t>("int32[999,2] poisson(40)", ":,1"));
}

std::vector<int32_t> Permutation(int64_t n, uint64_t seed, bool inverse = false) {
  const Tensor tensor =
      Must(Generate({.dtype = DType::kInt32,
                     .shape = {n},
                     .distribution = Distribution{"permutation", {{"inverse", inverse}}},
                     .seed = seed}));
  const std::span<const int32_t> values = Must(tensor.View<int32_t>());
  return {values.begin(), values.end()};
}

TEST(PermutationTest, TheInverseUndoesIt) {
  for (const int n : {0, 1, 2, 255, 256, 257, 512, 513, 4097}) {
    const std::vector<int32_t> forward = Permutation(n, n);
    const std::vector<int32_t> inverse = Permutation(n, n, true);
    for (int i = 0; i < n; ++i) ASSERT_EQ(inverse.at(forward[i]), i) << n;
  }
  const char* huge = "int64[9223372036854775807] permutation";
  const int64_t image = Values<int64_t>(huge, "-1")[0];
  EXPECT_EQ(Values<int64_t>(StrFormat("%s(inverse=true)", huge), std::to_string(image))[0],
            INT64_MAX - 1);
}

// Five standard deviations: a sound sampler would fail once in 15,000 choices of seeds.
TEST(PermutationTest, EveryOrderOfFiveIsEquallyLikely) {
  std::vector<int> counts(5 * 5 * 5 * 5 * 5);
  Spec spec = Must(ParseRecipe("uint8[5] permutation"));
  for (spec.seed = 0; spec.seed < 300'000; ++spec.seed) {
    std::byte order[5];
    Must(Must(Must(Generator::Create(spec)).Open()).Fill(0, order));
    size_t code = 0;
    for (const std::byte digit : order) code = 5 * code + static_cast<size_t>(digit);
    ++counts[code];
  }
  std::erase(counts, 0);
  EXPECT_EQ(counts.size(), 120);
  for (const int count : counts) EXPECT_NEAR(count, 2500, 250);
}

TEST(PermutationTest, HalfOfLargeOnesAreOdd) {
  int odd = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    std::vector<int32_t> order = Permutation(1024, seed);
    int32_t* const at = order.data();
    int swaps = 0;
    for (int i = 0; i < 1024; ++i) {
      for (; at[i] != i; ++swaps) std::swap(at[i], at[at[i]]);
    }
    odd += swaps % 2;
  }
  EXPECT_NEAR(odd, 1000, 100);
}

}  // namespace
}  // namespace tensorwell::test
