// What a reference cannot check of operands: laziness, limits, costs, threads and forks.

#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/core/derived.h"
#include "tensorwell/tests/support/core.h"
#include "tensorwell/tests/support/random_recipes.h"

namespace tensorwell {
namespace {

using test::BytesOf;
using test::Fails;
using test::Make;
using test::Must;
using test::Open;
using test::Values;
using ::testing::ElementsAre;

absl::StatusOr<std::string> TryRead(const Reader& reader, Range range = {},
                                    const Cancellation* cancellation = nullptr) {
  std::string bytes(range.count.value_or(reader.element_count()) * reader.dtype().size(), '\0');
  const absl::Status status =
      reader.Fill(range.first, std::as_writable_bytes(std::span(bytes)), cancellation);
  return status.ok() ? absl::StatusOr<std::string>(bytes) : status;
}

absl::StatusOr<Generator> TryCompile(const std::string& recipe) {
  const absl::StatusOr<Spec> spec = ParseRecipe(recipe);
  return spec.ok() ? Generator::Create(*spec) : spec.status();
}

// Counts how often a read asks, which is at least once for each tile that it makes.
class Polls : public Cancellation, Cancellation::Observer {
 public:
  explicit Polls(uint64_t most = UINT64_MAX) : most_(most) { set_observer(this); }
  virtual ~Polls() = default;

  uint64_t count() const { return count_; }

 private:
  void OnCheck() override {
    if (++count_ > most_) Cancel();
  }

  uint64_t most_;
  std::atomic<uint64_t> count_ = 0;
};

TEST(OperandsTest, AWindowOfRandomRecipesIsThatOfEachElementAlone) {
  test::RandomRecipes recipes(4);
  int compared = 0;
  int failed = 0;
  for (int i = 0; i < 600; ++i) {
    const Generator generator = recipes.Next();
    const absl::StatusOr<Reader> reader = generator.Open(recipes.WindowOf(generator.spec().shape));
    if (generator.spec().profile || !reader.ok() || reader->element_count() == 0) continue;
    const Range range{reader->element_count() / 3,
                      std::min<uint64_t>(reader->element_count() * 2 / 3 + 1, 1100)};
    if (reader->cost(range).work > 3'000'000 || reader->cost(range).memory_bytes > 1 << 26)
      continue;
    SCOPED_TRACE(FormatRecipe(generator.spec(), 8) + " sliced " +
                 FormatSlice(reader->window()).substr(0, 100));
    const absl::StatusOr<std::string> together = TryRead(*reader, range);
    // A generator of its own has nothing cached.
    const Reader fresh = Must(Must(TryCompile(generator.recipe())).Open(reader->window()));
    const size_t size = reader->dtype().size();
    bool any_fails = false;
    for (uint64_t at = 0; at < *range.count && !any_fails; at += together.ok() ? 97 : 1) {
      const absl::StatusOr<std::string> alone = TryRead(fresh, {range.first + at, 1});
      any_fails = !alone.ok();
      if (together.ok()) {
        EXPECT_EQ(Must(alone), together->substr(at * size, size)) << at;
      }
    }
    EXPECT_EQ(any_fails, !together.ok()) << together.status();
    ++(together.ok() ? compared : failed);
  }
  EXPECT_GT(compared, 150);
  EXPECT_GT(failed, 3);
}

TEST(OperandsTest, AWindowOfHugeTensorsCostsItsOwnSize) {
  const std::string x = "{float32[1e6,1e6] uniform(1,2)}";
  for (const std::string& recipe :
       {"float32[1e6,1e6] normal(0," + x + ")",
        absl::StrFormat("float64[1e6,1e6] transpose(%s) | add(%s[::-1])", x, x),
        "float32[1e6,1e6] take(" + x + ",{int32[1e6] permutation},axis=1)",
        absl::StrFormat("float32[2e6,1e6] concat(%s,%s)", x, x),
        "float32[999936,1e6] swizzle(" + x + "[:999900])",
        std::string("int64[1e6,1e6] distinct | pad(lengths={int32[1e6] uniform(0,1e6)})"),
        std::string("int8[1e6,1e6] categorical(logits={float32[1e6,1e6,5] normal})"),
        std::string("float32[1e6,1e6] choice({float32[1e12] normal})"),
        std::string("float32[1e12,4] top({float32[1e12,64] normal}) | softmax | sort | cumsum")}) {
    const Reader reader = Open(recipe, "-3:,-4:");
    EXPECT_LT(reader.cost().work, 1'000'000) << recipe;
    EXPECT_LT(reader.cost().memory_bytes, 1 << 25) << recipe;
    Polls polls(1000);
    EXPECT_TRUE(TryRead(reader, {}, &polls).ok()) << recipe;
  }
}

TEST(OperandsTest, WorkCountsAllThatAWindowNeeds) {
  for (const char* recipe :
       {"int64[4] count({int8[1e12] uniform(0,4)})", "float32[4] top({float32[1e12] normal})",
        "float32[1e12] normal | softmax", "float32[1e12] normal | cumsum",
        "int64[1000000000001] offsets({int8[1e12] uniform(0,4)})"}) {
    EXPECT_GT(Open(recipe, "-1").cost().work, 1'000'000'000'000) << recipe;
  }
  EXPECT_GT(
      Open("float32[1,2,1] reshape({float32[2,1] top({float32[2,9000]})})", "[0,0,0,0,0,0,0,0],:")
          .cost()
          .work,
      2 * Open("float32[1,2,1] reshape({float32[2,1] top({float32[2,9000]})})").cost().work);
  const Reader sorted = Open("float32[1e15] normal | sort", "0");
  EXPECT_GT(sorted.cost().memory_bytes, 4'000'000'000'000'000);
  EXPECT_TRUE(Fails(TryRead(sorted), "made whole", absl::StatusCode::kResourceExhausted));
}

TEST(OperandsTest, OnlyAReadThatNeedsABadElementFails) {
  const std::string stddev = "float32[3000,9] normal(0,{float32[9] iota(5,-1)})";
  EXPECT_EQ(BytesOf(Make(stddev, ":,:6")),
            BytesOf(Make("float32[3000,9] normal(0,[5,4,3,2,1,0,0,0,0])", ":,:6")));
  const Reader bad = Open(stddev, ":,6");
  for (int again = 0; again < 2; ++again)
    EXPECT_TRUE(Fails(TryRead(bad), "normal: stddev[6] is -1"));

  const std::string taken = "int32[2,3] take([7,8],{int32[2,3] iota})";
  EXPECT_TRUE(Fails(TryRead(Open(taken)), "take: indices[0,2] is 2, but axis 0 of x has size 2"));
  EXPECT_THAT(Values<int32_t>(taken + " | pad(lengths=[2,1],fill=-1)"),
              ElementsAre(7, 8, -1, 7, -1, -1));
  EXPECT_TRUE(Fails(TryRead(Open("int32[4] uniform(0,{int32[4] iota})")),
                    "element [0], low is 0 and high is 0"));
  EXPECT_TRUE(Fails(TryRead(Open("int32[2] iota | div({int8[2] iota(1,-1)})")), "div: x[1] is 0"));
  EXPECT_TRUE(Fails(TryRead(Open("int32[2] {float32[2] iota(1,-2) | log}")),
                    "x[1] is nan, but int32 has no NaN"));
  EXPECT_TRUE(Fails(TryRead(Open("int32[2] count({int8[3] iota})")), "count: x[2] is 2"));
}

// Each is one long row, or a sequential engine.
constexpr std::string_view kLongRows[] = {
    "int32[300000] uniform(0,99) | sort",
    "int64[300000] uniform(0,99) | cumsum",
    "float32[2100000] uniform | normalize",
    "int32[300000] partition(1e6)",
    "int32[300000] argtop({int16[400000] bits})",
    "uint32[300000] {uint32[300000] bits engine=mt19937 seed=1} | add(1)"};

TEST(OperandsTest, ReadingALongRowInOrderIsLinear) {
  for (const std::string_view recipe : kLongRows) {
    Polls at_once;
    const std::string whole = Must(TryRead(Open(recipe), {}, &at_once));
    const Generator generator = Open(recipe).generator();
    const size_t size = generator.spec().dtype.size();
    Polls in_pieces(4 * at_once.count());
    for (int64_t first = 0; first < 300'000; first += 3000) {
      const Reader piece = Must(generator.Open({{.start = first, .count = 3000}}));
      ASSERT_EQ(Must(TryRead(piece, {}, &in_pieces)), whole.substr(first * size, 3000 * size))
          << recipe;
    }
  }
}

TEST(OperandsTest, GoingRoundManyRowsMakesEachOnce) {
  // Each operand is larger than a small table, or has more lists than a usual cache.
  for (const auto& [recipe, slice] :
       {std::pair("float64[4096,520] transpose({float64[520,4096] bits | cumsum})", ":20"),
        std::pair("float64[4096,520] transpose({float64[520,4096] uniform | normalize})", ":20"),
        std::pair("float64[9000] take({float64[2200000] uniform | cumsum},{int32[9000] "
                  "uniform(0,2200000)})",
                  ":"),
        std::pair("int32[20,8] categorical({float32[8,100000] uniform(1,2)})", ":")}) {
    Polls polls(30'000);
    EXPECT_TRUE(TryRead(Open(recipe, slice), {}, &polls).ok()) << recipe;
  }
}

TEST(OperandsTest, RowsThatAreCountedOnceAreMadeOnce) {
  std::string indices = "[0";
  for (int i = 0; i < 99; ++i) indices += ",0";
  const Reader reader = Open("float32[2,1024] normal | sort | cumsum | softmax", indices + "],:");
  Polls polls(150);
  EXPECT_TRUE(TryRead(reader, {}, &polls).ok());
}

TEST(OperandsTest, ACancelledReadLeavesNothingWrongBehind) {
  for (const std::string_view recipe : kLongRows) {
    const Reader reader = Open(recipe, "-5:");
    Polls few(3);
    EXPECT_TRUE(Fails(TryRead(reader, {}, &few), "cancelled", absl::StatusCode::kCancelled))
        << recipe;
    EXPECT_EQ(Must(TryRead(reader)), BytesOf(Make(recipe, "-5:"))) << recipe;
  }
}

TEST(OperandsTest, ThreadsShareCachesAndGetTheSameBytes) {
  for (const char* recipe : {"float32[300,700] normal | sort | softmax | cumsum",
                             "float32[400,500] normal(0,{float32[500] uniform(1,2) | sort})",
                             "int8[400,500] categorical({float32[500,3] uniform(1,2)})",
                             "float32[200000] {float32[200000] normal profile=numpy-default}"}) {
    const Reader reader = Open(recipe);
    std::vector<std::string> results(4);
    {
      std::vector<std::jthread> threads;
      threads.reserve(results.size());
      for (std::string& result : results)
        threads.emplace_back([&] { result = TryRead(reader).value_or(""); });
    }
    EXPECT_THAT(results, ::testing::Each(BytesOf(Make(recipe)))) << recipe;
  }
}

// Forks from the middle of a read, whose row or cursor the parent then has in use.
void ExpectAForkedChildToReadItToo(std::string_view recipe) {
  struct Forker : Cancellation::Observer {
    virtual ~Forker() = default;
    void OnCheck() override {
      if (++checks != 3 || (child = fork()) != 0) return;
      alarm(60);
      _exit(TryRead(*reader).value_or("") == expected ? 0 : 1);
    }
    const Reader* reader = nullptr;
    std::string expected;
    int checks = 0;
    pid_t child = -1;
  } forker;
  const Reader reader = Open(recipe);
  forker.reader = &reader;
  forker.expected = BytesOf(Make(recipe));
  Cancellation cancellation;
  cancellation.set_observer(&forker);
  EXPECT_EQ(Must(TryRead(reader, {}, &cancellation)), forker.expected);
  ASSERT_GT(forker.child, 0);
  int status = -1;
  ASSERT_EQ(waitpid(forker.child, &status, 0), forker.child);
  EXPECT_EQ(status, 0);
}

TEST(OperandsTest, AChildThatIsForkedWhileARowIsBeingMadeMakesItToo) {
  ExpectAForkedChildToReadItToo("int32[9000] bits | sort");
}

TEST(OperandsTest, AChildThatIsForkedDuringASequentialReadHasItsOwnCursor) {
  ExpectAForkedChildToReadItToo("float32[1000000] normal profile=numpy");
}

std::string Nested(const std::string& outer, uint64_t depth) {
  std::string recipe = "float32[3,3] uniform(1,2)";
  for (uint64_t i = 0; i < depth; ++i) {
    const size_t at = outer.find('X');
    recipe =
        absl::StrFormat("float32[3,3] %s{%s}%s", outer.substr(0, at), recipe, outer.substr(at + 1));
  }
  return recipe;
}

TEST(OperandsTest, RecipesPastTheLimitsAreRefusedAtOnce) {
  EXPECT_TRUE(TryCompile(Nested("X", kMaxOperandChain - 1)).ok());
  EXPECT_TRUE(Fails(TryCompile(Nested("X", kMaxOperandChain)), "limit"));
  EXPECT_TRUE(Fails(TryCompile(Nested("X | abs", kMaxOperandChain / 2)), "limit is 100"));
  std::string braces;
  for (int i = 0; i < 100'000; ++i) braces += "f32[] {";
  EXPECT_TRUE(Fails(TryCompile(braces + std::string(100'000, '}')), "limit"));

  Spec doubled{.shape = {4}};
  for (int i = 0; i < 40; ++i) {
    const Operand last(doubled);
    doubled.distribution = Distribution{"cast", {{"x", last}}, {{"add", {{"x", last}}}}};
  }
  EXPECT_TRUE(Fails(Generator::Create(doubled), "limit is 1024"));

  const Operand large(
      Spec{.shape = {1 << 20},
           .distribution =
               Distribution{"constant", {{"value", ParameterTensor(std::vector(1 << 20, 1.0))}}}});
  const Spec repeated{
      .shape = {17 << 20},
      .distribution = Distribution{"concat", std::vector<Argument>(17, {"x", large})}};
  EXPECT_TRUE(Fails(Generator::Create(repeated), "limit is 16777216"));
}

TEST(OperandsTest, AChainReadsEachOperandOnce) {
  for (const char* outer :
       {"uniform(X,1e9)", "gamma(X) | add(1)", "beta(X,1) | add(1)", "dirichlet(X) | add(1)"}) {
    Polls polls(1000);
    EXPECT_TRUE(TryRead(Open(Nested(outer, 20)), {}, &polls).ok()) << outer;
  }
}

TEST(OperandsTest, TheDeepestRecipesNeedOnlyASmallStack) {
  constexpr size_t kStackBytes = size_t{2} << 20;
  const auto read_all = [](void* /*nothing*/) -> void* {
    for (const char* outer :
         {"transpose(X)", "X[::-1]", "take(X,[2,0,1])", "take([1,2,1],X)", "top(X)",
          "concat(X[:1],[[1,1,1],[1,1,1]])", "normal(X[::-1],0)", "gamma(X[::-1])",
          "beta(1,X[::-1])", "dirichlet(X[::-1])", "constant(X[::-1])", "choice(X[0])",
          "uniform(-1,X[::-1])", "uniform(X[::-1,:1],1e9)"}) {
      // Any failure comes only once the innermost operand has been read.
      Polls polls(2000);
      TryRead(Open(Nested(outer, kMaxOperandChain - 1)), {}, &polls).IgnoreError();
      EXPECT_GT(polls.count(), 1) << outer;
    }
    EXPECT_EQ(BytesOf(Make(Nested("X[::-1]", 98) + " seed=1")),
              BytesOf(Make(Nested("X", 98) + " seed=1")));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, &attributes, read_all, nullptr), 0);
  pthread_join(thread, nullptr);
}

TEST(OperandsTest, BracesInheritWhatTheyDoNotSet) {
  const auto bits = [](const std::string& fields, const std::string& outer) {
    return Values<uint32_t>("uint32[4] {uint32[4] bits " + fields + "} " + outer);
  };
  EXPECT_EQ(bits("", "seed=5 stream=6 offset=7"),
            Values<uint32_t>("uint32[4] bits seed=5 name=6/7/0/x/0"));
  EXPECT_EQ(bits("seed=1", "seed=5"), Values<uint32_t>("uint32[4] bits seed=1 name=0/0/0/x/0"));
  EXPECT_EQ(bits("stream=0", "seed=5 name=a offset=7"), Values<uint32_t>("uint32[4] bits seed=5"));
  EXPECT_EQ(
      Must(TryCompile("f32[2] {f32[4,1] seed=0 stream=0}[1:3,0] | add({f32[]}) name=a")).recipe(),
      "float32[2] {float32[4,1] uniform(-0.5,0.5) seed=0 stream=0}[1:3,0] | add({float32[] "
      "uniform(-0.5,0.5)}) "
      "seed=0 name=a engine=philox4x32 version=1");
}

TEST(OperandsTest, AnOperandGivesTheDefaultScaleThatItsArrayDoes) {
  const auto scale = [](const std::string& stddev) {
    const QuantizedSpecs specs =
        Must(Quantize(Must(TryCompile("float32[4,32] normal(0," + stddev + ")")), "nvfp4"));
    return *specs.data.distribution->steps.back().Find("tensor_scale");
  };
  EXPECT_EQ(scale("{float32[4] iota(10,10)}[:,None]"), scale("[[10],[20],[30],[40]]"));
  EXPECT_NE(scale("{float32[4] iota(10,10)}[:,None]"), scale("1"));
}

TEST(OperandsTest, ThePadsLengthsAreThoseOfItsOperand) {
  const std::string padded =
      "int8[5,9,2] constant(1) | abs | pad(lengths={int8[5] uniform(0,10)},axis=1) seed=3";
  const Tensor lengths = Must(Generate(Must(PadLengths(Must(TryCompile(padded))))));
  const std::vector<int8_t> ones = Values<int8_t>(padded, ":,:,0");
  for (ptrdiff_t row = 0; row < 5; ++row)
    EXPECT_EQ(std::count(ones.begin() + 9 * row, ones.begin() + 9 * (row + 1), 1),
              Must(lengths.View<int64_t>())[row]);
}

TEST(OperandsTest, OrdinarySpellingsWork) {
  EXPECT_THAT(Values<int8_t>("int8[2,1] transpose([[1,2]],(1,0))"), ElementsAre(1, 2));
  EXPECT_THAT(Values<int8_t>("int8[3] constant(1) | pad([2])"), ElementsAre(1, 1, 0));
}

TEST(OperandsTest, MistakesAreRefusedByName) {
  for (const auto& [recipe, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"f32[2] {f32[2] engine=threefry2x32}", "a seed of its own"},
           {"i64[2] iota | add([9007199254740993,1])", "exact only below 2^53"},
           {"u64[1] take([1,9007199254740993],[1])", "x[1] is 9007199254740992"},
           {"f32[2] $x", "only a plan has other tensors"},
           {"f32[2] {f32[2] normal", "is not closed"},
           {"f32[2] {f32[3] name=lens}",
            "x (\"lens\") has shape [3], which does not broadcast to [2]"},
           {"i32[3] offsets({i32[3] name=lens})",
            "makes shape [4] from \"lens\" of shape [3], but the recipe's is [3]"},
           {"f32[2] normal(0,{f32[2] normal(0,-1)})", "normal: stddev: normal: stddev is -1"},
           {"f32[2] {c64[2]}", "complex64, which does not convert to float32"},
           {"i8[2] {int4_x2[1]}", "packed"},
           {"f32[2] bernoulli({f32[2] uniform}) profile=torch", "takes no operands"},
           {"f32[2] iota({f32[]})", "start is an operand, but must be one number"},
           {"i32[2] iota | mul(0.5)", "must be a whole number"},
           {"i32[2] iota | mod(0)", "divided by 0"},
           {"i32[2] iota | exp", "real float"},
           {"i32[2,2,4] iota | pad(lengths=[1,2])", "$lens[:,None]"},
           {"i32[2,4] iota | pad(lengths=[1,2],min=1)", "leave min out"},
           {"i32[2,4] iota | pad(lengths=[1,5])", "lengths[1] is 5"},
           {"i8[1] argtop({f32[200]})", "an index may be 199"},
           {"bf16[300] distinct(1,2)", "holds only 128 bfloat16 values"},
           {"i32[4] partition(3,min=1)", "cannot sum to 3"},
           {"f32[2,3] transpose({f32[3,2]},[0,0])", "each of its 2 axes once"}}) {
    EXPECT_TRUE(Fails(TryCompile(recipe), message)) << recipe;
  }
}

}  // namespace
}  // namespace tensorwell
