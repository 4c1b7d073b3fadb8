// What holds for every profile and sequential engine, beyond the published vectors.

#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/tests/core/profiles/helpers.h"

namespace tensorwell::test {
namespace {

// tests/core checks their digests on every vector target.
std::vector<Spec> GoldenSpecs() {
  std::ifstream file(DataPath("golden-profiles.txt"));
  std::vector<Spec> specs;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty() && line[0] != '#') specs.push_back(Must(ParseRecipe(line.substr(66))));
  }
  return specs;
}

TEST(Profiles, EverythingOfferedHasAGoldenDigest) {
  std::set<std::string> pinned;
  const auto key = [](const Spec& spec) {
    return spec.profile->name + " " + spec.distribution->name + " " + spec.dtype.name();
  };
  for (const Spec& spec : GoldenSpecs()) {
    if (spec.profile) pinned.insert(key(spec));
  }
  std::set<std::string> offered;
  for (const Signature& profile : ProfileSignatures()) {
    for (const Signature& distribution : DistributionSignatures()) {
      for (const DType dtype : NamedDTypes()) {
        const Spec spec = {.dtype = dtype,
                           .distribution = Distribution{std::string(distribution.name)},
                           .seed = 1,
                           .profile = Profile{std::string(profile.name)}};
        if (!Fails(Generator::Create(spec), "; it has ")) offered.insert(key(spec));
      }
    }
  }
  EXPECT_EQ(offered, pinned);
}

TEST(Profiles, ResolvedSpecsResolveToThemselvesAndPrintTheSameTensor) {
  for (const Spec& spec : GoldenSpecs()) {
    const Generator generator = Must(Generator::Create(spec));
    SCOPED_TRACE(generator.recipe());
    EXPECT_TRUE(Must(Generator::Create(generator.spec())).spec() == generator.spec());
    const Generator printed = GeneratorFor(generator.recipe());
    EXPECT_TRUE(printed.spec() == generator.spec());
    EXPECT_TRUE(ReadAll(Must(printed.Open())) == ReadAll(Must(generator.Open())));
  }
}

TEST(Profiles, WindowsEqualTheWhole) {
  std::mt19937_64 random(2);
  for (const Spec& spec : GoldenSpecs()) {
    const Generator generator = Must(Generator::Create(spec));
    ExpectWindowsEqualWhole(generator, ReadAll(Must(generator.Open())), 4, random);
  }
}

TEST(Profiles, EmptyAndScalarTensorsWork) {
  for (Spec spec : GoldenSpecs()) {
    const std::string text = FormatDistribution(*spec.distribution);
    if (text.starts_with("bernoulli([") || text.starts_with("categorical([[")) continue;  // Shaped.
    for (const auto& [shape, count] : {std::pair{Shape{}, 1}, {Shape{3, 0}, 0}, {Shape{0, 2}, 0}}) {
      spec.shape = shape;
      const Generator generator = Must(Generator::Create(spec));
      EXPECT_EQ(ReadAll(Must(generator.Open())).size(), count * spec.dtype.size());
    }
  }
}

TEST(Profiles, SpellOutTheirDefaults) {
  const std::pair<const char*, const char*> cases[] = {
      {"float32[2] profile=torch", "float32[2] uniform(0,1) engine=mt19937 profile=torch"},
      {"int64[2] profile=torch", "int64[2] uniform(0,100) profile=torch"},
      {"bool[2] profile=torch", "bool[2] uniform(0,2) profile=torch"},
      {"bool[2] profile=jax(key_path=[])", "bool[2] bernoulli(0.5) profile=jax"},
      {"float16[2] profile=tflite", "float16[2] uniform(-0.5,0.5) profile=tflite"},
      {"int8[2] uniform profile=tflite", "int8[2] uniform(-127,128) profile=tflite"},
      {"uint32[2] profile=stablehlo",
       "uint32[2] bits profile=stablehlo(layout=tflite,state_words=3)"},
      {"uint32[2] seed=5 profile=stablehlo(state_words=2)",
       "uint32[2] bits seed=5 stream=5 profile=stablehlo(layout=tflite,state_words=2)"},
      {"float32[2] truncated_normal(0.1,0.1,-0.1,0.3) profile=tensorflow(seed2=-1)",
       "float32[2] truncated_normal(0.1,0.1) profile=tensorflow(seed2=18446744073709551615)"},
  };
  for (const auto& [given, spelt] : cases) {
    Spec wanted = Must(ParseRecipe(spelt));
    const Generator generator = GeneratorFor(given);
    if (!wanted.engine) wanted.engine = generator.spec().engine;
    EXPECT_EQ(generator.recipe(), FormatRecipe(wanted));
  }
}

TEST(Profiles, RefuseWhatTheyDoNotCover) {
  const std::pair<const char*, const char*> cases[] = {
      {"float32[2] gamma(2) profile=numpy", "it has bits (uint64); uniform (bool, int8"},
      {"float8_e5m2[2] profile=curand", "float8_e5m2; it has uniform (float32); bits (uint32)"},
      {"S4[2] profile=torch", "dtype S4"},
      {"float32[2] engine=philox4x32 profile=torch", "has only mt19937"},
      {"uint32[2] engine=mt19937 profile=stablehlo", "philox4x32 and threefry2x32"},
      {"float32[2] stream=1 profile=tensorflow", "stream is 1"},
      {"float32[2] stream=1 profile=curand", "stream is 1"},
      {"float32[2] name=w profile=jax", "name is"},
      {"float32[2] offset=1 profile=megengine", "offset is 1"},
      {"float32[2] offset=2 profile=torch-cuda", "multiples of 4"},
      {"float32[2] profile=torch-cuda(sms=0)", "sms is 0"},
      {"float32[2] profile=torch-cuda(threads_per_sm=255)", "threads_per_sm is 255"},
      {"float32[2] profile=torch(spare=nan)", "spare is nan"},
      {"float32[2] profile=numpy-default(spare=0.5)", "spare is 0.5"},
      {"float32[2] profile=numpy(skip=4)", "skip is 4"},
      {"float32[2] normal(0,2) profile=numpy-default", "only stddev=1"},
      {"float32[2] profile=numpy-legacy", "no default distribution for dtype float32"},
      {"float32[2] exponential(2) profile=numpy-default", "only rate=1"},
      {"float32[2] exponential(scale=2) profile=numpy-default", "only scale=1"},
      {"float64[2] exponential(scale=-0.0) profile=numpy", "not negative"},
      {"float64[2] exponential(scale=inf) profile=numpy-legacy", "scale is inf"},
      {"float64[2] exponential(0) profile=numpy-legacy", "rate is 0"},
      {"float64[2] exponential(2,scale=0.5) profile=numpy-default", "not both"},
      {"float64[2] exponential(1,5) profile=numpy-default", "no max; it has only rate, scale"},
      {"int64[2] categorical(logits=[0,1]) profile=numpy-default", "no logits"},
      {"int64[2] categorical([]) profile=numpy-default", "one flat list"},
      {"int64[2] categorical([[1,2],[3,4]]) profile=numpy-default", "one flat list"},
      {"int64[2] categorical([1,-1]) profile=numpy-legacy", "weights[1] is -1"},
      {"int64[2] categorical([nan,1]) profile=numpy", "weights[0] is nan"},
      {"int64[2] categorical([0,0]) profile=numpy-default", "sum of weights is 0"},
      {"int64[2] categorical([1e308,1e308]) profile=numpy-default", "sum of weights is inf"},
      {"int8[2] choice([1,300]) profile=numpy-default", "values[1] is 300"},
      {"int64[2] choice([1,2],p=[1]) profile=numpy-legacy", "one weight for each"},
      {"float32[2] engine=pcg64", "numpy-default"},
      {"float64[2] profile=jax(x64=false)", "only with x64"},
      {"float32[2] profile=jax(key_path=[1],partitionable=false)", "splits has 0"},
      {"float32[2] profile=jax(key_path=[2],splits=[2])", "splits[0] is 2"},
      {"float32[4294967295] profile=jax(partitionable=false)", "4294967295 elements"},
      {"float32[2] truncated_normal(0,1,1,1) profile=jax", "above low"},
      {"float32[2] truncated_normal(0,1,nan,1) profile=jax", "low is nan"},
      {"float32[2] truncated_normal(0,0) profile=torch", "stddev is 0"},
      {"float32[2] truncated_normal(0,1,3,1000) profile=torch", "1 in 256"},
      {"float32[2] truncated_normal(0,1,3,inf) profile=torch", "high is inf"},
      {"float16[2] truncated_normal(0,0.001,1,1.001) profile=torch", "1 in 256"},
      {"float32[2] exponential(1,5) profile=torch", "no max"},
      {"float32[2] exponential(scale=2) profile=torch", "no scale"},
      {"float32[2] exponential(scale=2) profile=tflite", "no scale"},
      {"float32[2] exponential(0) profile=torch", "rate is 0"},
      {"bool[2] bernoulli([0.5,2]) profile=torch", "p is 2"},
      {"bool[2] bernoulli([0,0,0]) profile=torch", "does not broadcast"},
      {"int64[2] categorical(logits=[0,1]) profile=torch", "no logits"},
      {"int64[2] categorical([]) profile=torch", "rows of 0"},
      {"int64[2] categorical([1,-1]) profile=torch", "weight is -1"},
      {"int64[2] categorical([0,0]) profile=torch", "sum of a row"},
      {"int64[2] categorical([1e300,1]) profile=torch", "sum of a row"},
      {"int64[4611686018427387904,1] categorical([1,1,1]) profile=torch", "fewer than 2^63"},
      {"float32[2] profile=tensorflow-stateful", "both 0"},
      {"float32[2] profile=tensorflow(seed2=0.5)", "seed2 is 0.5"},
      {"float32[2] profile=numpy(seed2=18446744073709551616)", "seed2"},
      {"float64[2] seed=4294967296 profile=numpy-legacy", "seed is 4294967296"},
      {"float32[2] seed=4294967296 profile=tflite", "seed is 4294967296"},
      {"int32[2] seed=4294967296 profile=tflite", "seed is 4294967296"},
      {"uint32[2] bits seed=4294967296 engine=mt19937", "seed is 4294967296"},
      {"float32[2] profile=jax(key_path=[1,-1])", "key_path[1] is -1"},
      {"float32[2] profile=jax(key_path=[4294967296])", "key_path[0]"},
      {"float32[2] profile=jax(key_path=[[1],[2]])", "flat list"},
      {"uint32[2] profile=stablehlo(layout=onnx)", "use tflite or xla"},
      {"uint32[2] profile=stablehlo(state_words=4)", "state_words is 4"},
      {"uint32[2] seed=1 stream=2 profile=stablehlo(state_words=2)", "stream is 2"},
      {"uint32[2] engine=threefry2x32 profile=stablehlo(state_words=3)", "state_words is 3"},
      {"uint32[2] engine=threefry2x32 stream=1 profile=stablehlo", "stream is 1"},
      {"float32[2] normal([0,1],1) profile=torch", "mean is a tensor"},
      {"bool[2] bernoulli([0.1,0.2]) profile=jax", "p is a tensor"},
      {"bool[2] bernoulli(nan) profile=jax", "p is nan"},
      {"float32[2] normal(0,2) profile=jax", "only stddev=1"},
      {"float32[2] normal(0,-1) profile=torch", "stddev is -1"},
      {"float16[2] normal(1e5,1) profile=tensorflow", "finite float16"},
      {"float32[2] truncated_normal(0,1,-3,3) profile=tensorflow", "low is -3"},
      {"float32[2] uniform(0,2) profile=numpy", "only high=1"},
      {"float32[2] uniform(-1,1) profile=curand", "only low=0"},
      {"float32[2] uniform(0,2) profile=megengine", "only high=1"},
      {"float16[2] uniform(0,1) profile=tflite", "only low=-0.5"},
      {"float32[2] uniform(1,1) profile=torch", "above low"},
      {"float32[2] uniform(0,inf) profile=jax", "high is inf"},
      {"float16[2] uniform(-6e4,6e4) profile=tensorflow", "overflows float16"},
      {"float64[2] uniform(-1e308,1e308) profile=numpy", "overflows float64"},
      {"uint8[2] uniform(0,300) profile=torch", "high is 300"},
      {"int32[2] uniform(5,5) profile=jax", "high is 5"},
      {"int32[2] uniform profile=tensorflow", "use bits"},
      {"uint64[2] uniform profile=torch", "below 2^63"},
      {"int32[2] uniform(0,2147483647) profile=tflite", "int32 cannot hold"},
      {"float32[2] exponential(0) profile=tflite", "rate is 0"},
      {"float32[2] exponential(percentile=0.9,value=4) profile=tflite", "no percentile"},
      {"float32[2] exponential(rate=1,max=1e-9) profile=tflite", "max is"},
      {"float32[2] exponential(rate=1,max=nan) profile=tflite", "max is nan"},
      {"int32[2] permutation(inverse=true) profile=jax", "inverse"},
      {"int8[129] permutation profile=torch", "129 elements"},
      {"bfloat16[258] permutation profile=torch", "258 elements"},
      {"int64[1073741825] permutation profile=jax", "at most 1073741824"},
  };
  for (const auto& [recipe, mention] : cases) {
    EXPECT_TRUE(Fails(Generator::Create(Must(ParseRecipe(recipe))), mention)) << recipe;
  }
}

TEST(Profiles, TheNextCounterContinuesTheSequence) {
  for (const char* recipe : {
           "uint8[1000] bits engine=splitmix64",
           "uint16[1000] bits engine=xoroshiro128plus",
           "uint64[1000] bits engine=mt19937",
           "uint64[1000] bits offset=18446744073709551610 profile=numpy",
           "float32[1000] profile=numpy",
           "float32[1001] offset=6 profile=curand",
           "uint32[1000] offset=18446744073709551610 profile=stablehlo(layout=xla)",
           "float64[1001] profile=tflite",
           "float64[1001] offset=5 profile=torch",
           "float64[1001] offset=5 profile=numpy-default",
           "float64[1001] offset=5 profile=numpy-legacy",
           "float64[1001] exponential offset=5 profile=numpy-legacy",
           "int16[1001] categorical([1,2,3]) offset=5 profile=numpy-default",
           "uint32[3001] uniform(0,3221225473) offset=9 profile=tflite",
           "int64[300001] profile=tflite",
           "float32[1001] exponential(rate=1,max=0.5) profile=tflite",
       }) {
    const Generator first = GeneratorFor(recipe);
    Spec second = first.spec();
    second.stream = first.next_counter().stream;
    second.counter_offset = first.next_counter().offset;
    Spec both = first.spec();
    both.shape[0] *= 2;
    EXPECT_TRUE(BytesOf(recipe) + BytesOf(FormatRecipe(second)) == BytesOf(FormatRecipe(both)))
        << recipe;
  }
  EXPECT_EQ(GeneratorFor("float32[2,3] seed=1 profile=tensorflow-stateful").next_counter().offset,
            1536);
}

TEST(Profiles, ALongTensorThatRejectsReportsACounterPastItsEnd) {
  std::mt19937 engine(0);
  uint64_t words = 0;
  constexpr uint64_t kSpan = 3221225473;
  for (int kept = 0; kept < 300'000; ++words) {
    kept += static_cast<uint32_t>(engine() * kSpan) >= (uint64_t{1} << 32) % kSpan ? 1 : 0;
  }
  const Counter next =
      GeneratorFor("uint32[300000] uniform(0,3221225473) profile=tflite").next_counter();
  EXPECT_GE(next.offset, words);
  EXPECT_LE(next.offset, words + words / 50);
}

TEST(Profiles, FarWindowsCostWhatTheyHold) {
  for (const char* rest :
       {"bits engine=splitmix64", "bits engine=xoroshiro128plus", "bits engine=mt19937",
        "uniform(0,10) profile=torch", "uniform(0,16) profile=tflite", "uniform(0,10) profile=jax",
        "bits profile=tensorflow", "bits profile=curand", "uniform(0,10) profile=torch-cuda",
        "uniform(0,16) profile=numpy-default(spare=5)", "uniform(0,16) profile=numpy-legacy",
        "categorical([1,1,1,1,1,1]) profile=numpy-default",
        "categorical([1,1,1,1,1,1]) profile=numpy-legacy",
        "bits engine=threefry2x32 profile=stablehlo(layout=xla)"}) {
    SCOPED_TRACE(rest);
    const Generator generator = GeneratorFor(std::string("uint32[2147483648,2147483648] ") + rest);
    const Reader column = OpenSlice(generator, "1073741830:1073741820:-1,-3:");
    EXPECT_LT(column.cost().work, 1'000'000'000);
    const std::string rows = ReadAll(column, 3);
    EXPECT_EQ(rows.substr(6 * 12, 12), ReadAll(OpenSlice(generator, "1073741824,-3:")));
    EXPECT_NE(rows.substr(0, 12), rows.substr(12, 12));
  }
}

TEST(Profiles, CostsCountWhatMustBePassedOverOrHeld) {
  for (const char* recipe :
       {"int32[1000000000000] profile=tflite", "int8[1000000000000] profile=numpy-default",
        "float32[1000000000000] normal profile=numpy",
        "float64[1000000000000] exponential profile=numpy-default",
        "float64[1000000000000] normal profile=numpy-legacy(spare=1)"}) {
    SCOPED_TRACE(recipe);
    const Generator rejecting = GeneratorFor(recipe);
    EXPECT_LT(OpenSlice(rejecting, ":10").cost().work, 100'000);
    EXPECT_GT(OpenSlice(rejecting, "-10:").cost().work, 1'000'000'000'000);
    EXPECT_LT(OpenSlice(rejecting, "::-1").cost().memory_bytes, 4 << 20);
  }
  const auto work = [](const std::string& bounds) {
    const std::string recipe = "float32[100000] truncated_normal(0,1," + bounds + ") profile=torch";
    return OpenSlice(GeneratorFor(recipe), ":").cost().work;
  };
  EXPECT_GT(work("-2,2"), 2 * work("-20,20"));
  EXPECT_GT(work("2,10"), 20 * work("-2,2"));
  for (const std::string profile : {"jax", "torch", "megengine", "numpy-default"}) {
    const Cost cost =
        OpenSlice(GeneratorFor("int32[1000000000] permutation profile=" + profile), "0").cost();
    EXPECT_GT(cost.work, 1'000'000'000);
    EXPECT_GE(cost.memory_bytes, 4'000'000'000);
  }
}

TEST(Profiles, NumPysChoiceCountsItsLists) {
  constexpr size_t kCount = 1'000'000;
  const ParameterTensor ones(std::vector<double>(kCount, 1));
  for (const char* profile : {"numpy-default", "numpy-legacy"}) {
    const auto create = [&](DType dtype, const Distribution& distribution) {
      return Generator::Create(
          {.dtype = dtype, .distribution = distribution, .profile = Profile{profile}});
    };
    const auto bytes = [&](const Distribution& distribution) {
      return Must(Must(create(DType::kInt32, distribution)).Open()).cost().memory_bytes;
    };
    EXPECT_GE(bytes({"categorical", {{"p", ones}}}), 8 * kCount);
    EXPECT_GE(bytes({"choice", {{"values", ones}}}), 8 * kCount);
    EXPECT_GE(bytes({"choice", {{"values", ones}, {"p", ones}}}), 16 * kCount);
    EXPECT_TRUE(Fails(create(DType::kInt16, {"categorical", {{"p", ones}}}), "use a wider one"));
  }
}

// NumPy takes the category after a share that equals the uniform, and PyTorch the one before.
TEST(Profiles, NumPysChoicePassesAShareThatEqualsItsUniform) {
  for (const std::string profile : {" profile=numpy-default", " profile=numpy-legacy"}) {
    const double u = ValuesOf<double>("float64[1] uniform" + profile)[0];
    const std::string recipe =
        absl::StrFormat("int64[1] categorical([%.17g,0,%.17g])%s", u, 1 - u, profile);
    EXPECT_EQ(ValuesOf<int64_t>(recipe)[0], 2);
  }
}

// Fills, and cancels once that has used a millisecond of CPU time. Unlike a sleep, this falls
// inside the work however busy the machine is.
absl::Status FillAndCancel(const Reader& reader, std::span<std::byte> out) {
  static Cancellation* running = nullptr;
  Cancellation cancellation;
  running = &cancellation;
  const auto previous = std::signal(SIGVTALRM, [](int) { running->Cancel(); });
  const itimerval soon = {.it_interval = {}, .it_value = {.tv_sec = 0, .tv_usec = 1000}};
  const itimerval never = {};
  setitimer(ITIMER_VIRTUAL, &soon, nullptr);
  absl::Status status = reader.Fill(0, out, &cancellation);
  setitimer(ITIMER_VIRTUAL, &never, nullptr);
  std::signal(SIGVTALRM, previous);
  running = nullptr;
  return status;
}

TEST(Profiles, SequentialWorkCanBeCancelledAndTheReaderUsedAgain) {
  const std::pair<const char*, const char*> cases[] = {
      {"int32[1000000000000000] profile=tflite", "::999999999999999"},
      {"int32[6000000] permutation profile=jax", ":2"},
      {"int32[6000000] permutation profile=numpy-default", ":2"},
      {"float32[1000000000000000] normal profile=numpy-default", "::999999999999999"},
      // These have only one tile, so it is the rejections that look up.
      {"float32[1024] exponential(1,0.00002) profile=tflite", ":2"},
      {"float32[1024] truncated_normal(0,1,2,50) offset=9000000 profile=torch", "::1023"},
  };
  for (const auto& [recipe, slice] : cases) {
    const Reader reader = OpenSlice(GeneratorFor(recipe), slice);
    int32_t values[2];
    const auto out = std::as_writable_bytes(std::span(values));
    EXPECT_TRUE(Fails(FillAndCancel(reader, out), "cancelled", absl::StatusCode::kCancelled));
    Must(reader.Fill(0, out.first(4)));
    EXPECT_EQ(values[0], ValuesOf<int32_t>(recipe, ":1")[0]) << recipe;
  }
}

TEST(Profiles, OverflowGivesInfinityAsInTheFrameworks) {
  const auto bits = ValuesOf<uint16_t>("float16[1000] normal(0,60000) profile=torch");
  EXPECT_GT(std::ranges::count(bits, 0x7C00), 100);
  EXPECT_GT(std::ranges::count(bits, 0xFC00), 100);
  EXPECT_TRUE(std::ranges::none_of(bits, [](uint16_t x) { return (x & 0x7FFF) > 0x7C00; }));
}

// Later releases may change their distributions; the profile stays with 12's.
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE >= 11 && _GLIBCXX_RELEASE <= 15
template <class T, class Draw>
void ExpectAsLibstdcxx(std::mt19937_64& random, const std::string& head, Draw draw) {
  const uint32_t seed = random();
  const uint64_t offset = random() % 2000;
  std::mt19937 engine(seed);
  engine.discard(offset);
  std::vector<T> wanted(1500);
  for (T& value : wanted) value = draw(engine);
  const std::string recipe =
      absl::StrFormat("%s seed=%d offset=%d profile=tflite", head, seed, offset);
  EXPECT_TRUE(ValuesOf<T>(recipe) == wanted) << recipe;
}

TEST(TfLite, EqualsLibstdcxxOnRandomRanges) {
  std::mt19937_64 random(3);
  for (int bits = 1; bits < 63; ++bits) {
    const auto low = -static_cast<int64_t>(random() >> (64 - bits)) * (bits % 2);
    const auto high = static_cast<int64_t>(random() >> (64 - bits)) + 1;
    const auto rounded = [](int64_t x) { return static_cast<float>(x); };
    ExpectAsLibstdcxx<int64_t>(
        random, absl::StrFormat("int64[1500] uniform(%d,%d)", low, high),
        std::uniform_int_distribution<int64_t>(static_cast<int64_t>(rounded(low)),
                                               static_cast<int64_t>(rounded(high - 1))));

    const double least = static_cast<double>(low) / 1000;
    const double end = static_cast<double>(high) / 1000;
    const std::string rest = absl::StrFormat("[1500] uniform(%.17g,%.17g)", least, end);
    const auto a = static_cast<float>(least);
    const auto b = static_cast<float>(end);
    ExpectAsLibstdcxx<float>(random, "float32" + rest, std::uniform_real_distribution<float>(a, b));
    ExpectAsLibstdcxx<double>(random, "float64" + rest,
                              std::uniform_real_distribution<double>(a, b));
  }
}
#endif

}  // namespace
}  // namespace tensorwell::test
