#include <pthread.h>
#include <tensorwell.h>

#include <cfenv>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/version.h"
#include "tensorwell/tests/support/core.h"
#include "tensorwell/tests/support/heap.h"

// The ABI of libtensorwell.so.1. If the header ever disagrees, this file does not compile.
extern "C" {
tw_error* tw_open(const char*, const char*, tw_tensor**);
tw_error* tw_open_in_plan(const char*, const char*, const char*, tw_tensor**);
tw_error* tw_read(const tw_tensor*, uint64_t, void*, size_t);
int tw_rank(const tw_tensor*);
const int64_t* tw_shape(const tw_tensor*);
uint64_t tw_byte_size(const tw_tensor*);
const char* tw_dtype(const tw_tensor*);
const char* tw_recipe(const tw_tensor*);
void tw_close(tw_tensor*);
const char* tw_error_message(const tw_error*);
void tw_error_free(tw_error*);
const char* tw_version();
}

namespace tensorwell::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Handle = std::unique_ptr<tw_tensor, decltype(&tw_close)>;

constexpr const char* kPlan = R"json({
  "seed": 7, "dims": {"B": 8},
  "tensors": {"lens": "int32[B] partition(4096)", "größe": "int32[B+1] offsets($lens)"}
})json";

// Empty for success.
std::string Message(tw_error* error) {
  std::string message = tw_error_message(error);
  tw_error_free(error);
  return message;
}

Handle OpenHandle(const std::string& recipe, const char* slice = nullptr) {
  tw_tensor* tensor = nullptr;
  EXPECT_EQ(Message(tw_open(recipe.c_str(), slice, &tensor)), "") << recipe;
  return {tensor, tw_close};
}

std::string ReadAll(const Handle& tensor) {
  std::string bytes(tw_byte_size(tensor.get()), '?');
  EXPECT_EQ(Message(tw_read(tensor.get(), 0, bytes.data(), bytes.size())), "");
  return bytes;
}

std::vector<int64_t> ShapeOf(const Handle& tensor) {
  const int64_t* shape = tw_shape(tensor.get());
  return {shape, shape + tw_rank(tensor.get())};
}

void CheckGoldens() {
  for (const auto& [digest, recipe] : ReadGoldens()) {
    const std::string bytes = ReadAll(OpenHandle(recipe));
    EXPECT_EQ(Sha256Hex(std::as_bytes(std::span(bytes))), digest) << recipe;
  }
}

// A Fortran program may trap on floating-point exceptions. The stack is what the guide asks for.
TEST(CTest, GivesTheGoldenBytesOnASmallStackWithTrapsAndAnotherRounding) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 20);
  const auto run = [](void*) -> void* {
    std::fesetround(FE_UPWARD);
#ifdef __GLIBC__
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
#endif
    CheckGoldens();
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    return nullptr;
  };
  pthread_t thread = {};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(CTest, DescribesAndReadsASlice) {
  const std::string recipe = "bf16[1000000000,1000000000] normal seed=42";
  const Handle tensor = OpenHandle(recipe, "-3:,5:13:2");
  EXPECT_THAT(ShapeOf(tensor), ElementsAre(3, 4));
  EXPECT_EQ(tw_byte_size(tensor.get()), 24);
  EXPECT_STREQ(tw_dtype(tensor.get()), "bfloat16");
  EXPECT_STREQ(tw_recipe(tensor.get()),
               "bfloat16[1000000000,1000000000] normal(0,1) seed=42 engine=philox4x32 version=1");
  const std::string expected = BytesOf(Make(recipe, "-3:,5:13:2"));
  EXPECT_EQ(ReadAll(tensor), expected);

  std::string unaligned(12, '?');
  EXPECT_EQ(Message(tw_read(tensor.get(), 7, &unaligned[1], 10)), "");
  EXPECT_EQ(unaligned, "?" + expected.substr(14) + "?");
}

TEST(CTest, ScalarsAndEmptyTensorsAreOrdinary) {
  const Handle scalar = OpenHandle("int64[5] iota", "3");
  EXPECT_EQ(tw_rank(scalar.get()), 0);
  EXPECT_NE(tw_shape(scalar.get()), nullptr);
  EXPECT_EQ(ReadAll(scalar), std::string("\3\0\0\0\0\0\0\0", 8));

  const Handle empty = OpenHandle("float32[0,3]", "");
  EXPECT_THAT(ShapeOf(empty), ElementsAre(0, 3));
  EXPECT_EQ(Message(tw_read(empty.get(), 0, nullptr, 0)), "");
}

TEST(CTest, APlansTensorHasARecipeThatReplaysIt) {
  tw_tensor* opened = nullptr;
  ASSERT_EQ(Message(tw_open_in_plan(kPlan, "größe", "1:", &opened)), "");
  const Handle tensor(opened, tw_close);
  EXPECT_THAT(ShapeOf(tensor), ElementsAre(8));
  const Spec spec = Must(Plan::Parse(kPlan)).generators()[1].generator.spec();
  EXPECT_EQ(ReadAll(tensor), BytesOf(Must(Generate(spec))).substr(4));
  EXPECT_EQ(ReadAll(tensor), ReadAll(OpenHandle(tw_recipe(tensor.get()), "1:")));
}

TEST(CTest, AFailedOpenNamesItsCauseAndLeavesNull) {
  const Handle stale = OpenHandle("int8[1]");
  const auto refusal = [&](auto open, auto... arguments) {
    tw_tensor* tensor = stale.get();
    std::string message = Message(open(arguments..., &tensor));
    EXPECT_EQ(tensor, nullptr) << message;
    return message;
  };
  EXPECT_EQ(refusal(tw_open, nullptr, nullptr), "recipe is NULL");
  EXPECT_THAT(refusal(tw_open, "float32[3] nromal", nullptr), HasSubstr("nromal"));
  EXPECT_THAT(refusal(tw_open, "float32[3] normal(0,-1)", nullptr), HasSubstr("stddev"));
  EXPECT_THAT(refusal(tw_open, "float32[3] normal(@absent.npy)", nullptr), HasSubstr("absent.npy"));
  EXPECT_THAT(refusal(tw_open, "float32[3]", "17"), HasSubstr("17"));
  EXPECT_EQ(refusal(tw_open_in_plan, nullptr, "lens", nullptr), "plan_text is NULL");
  EXPECT_EQ(refusal(tw_open_in_plan, kPlan, nullptr, nullptr), "name is NULL");
  EXPECT_THAT(refusal(tw_open_in_plan, "plan.json", "lens", nullptr),
              HasSubstr("the plan: it is not valid JSON"));
  EXPECT_THAT(refusal(tw_open_in_plan, kPlan, "len\n", nullptr),
              AllOf(HasSubstr(R"("len\n")"), HasSubstr(R"("lens", "größe")")));
  EXPECT_EQ(Message(tw_open("int8[1]", nullptr, nullptr)), "out is NULL");
  EXPECT_EQ(Message(tw_open_in_plan(kPlan, "lens", nullptr, nullptr)), "out is NULL");
}

TEST(CTest, ARefusedReadWritesNothing) {
  const Handle tensor = OpenHandle("int32[100]", ":4");
  std::string out(32, '?');
  const auto refusal = [&](uint64_t first, size_t byte_count) {
    return Message(tw_read(tensor.get(), first, out.data(), byte_count));
  };
  EXPECT_THAT(refusal(0, 6), HasSubstr("whole elements"));
  EXPECT_THAT(refusal(0, 20), HasSubstr("has 4 elements"));
  EXPECT_THAT(refusal(4, 4), HasSubstr("has 0 elements"));
  EXPECT_THAT(refusal(5, 0), HasSubstr("first is 5"));
  EXPECT_THAT(refusal(UINT64_MAX, 8), HasSubstr("has 4 elements"));
  EXPECT_THAT(refusal(1, SIZE_MAX - 3), HasSubstr("has 3 elements"));
  EXPECT_EQ(Message(tw_read(nullptr, 0, out.data(), 4)), "the tensor is NULL");
  EXPECT_EQ(Message(tw_read(tensor.get(), 0, nullptr, 4)), "out is NULL");
  EXPECT_EQ(out, std::string(32, '?'));
}

TEST(CTest, AReadThatFailsMidwayIsAnError) {
  float value = 0;
  const Handle bad = OpenHandle("float32[2] normal(0,{float32[2] constant(-1)})");
  EXPECT_THAT(Message(tw_read(bad.get(), 0, &value, 4)), HasSubstr("stddev"));
  const Handle vast = OpenHandle("float32[1000000000000000] uniform | sort");
  EXPECT_THAT(Message(tw_read(vast.get(), 0, &value, 4)), HasSubstr("memory"));
}

TEST(CTest, TheOtherCallsTakeNull) {
  EXPECT_EQ(tw_rank(nullptr), -1);
  EXPECT_EQ(tw_shape(nullptr), nullptr);
  EXPECT_EQ(tw_byte_size(nullptr), 0);
  EXPECT_EQ(tw_dtype(nullptr), nullptr);
  EXPECT_EQ(tw_recipe(nullptr), nullptr);
  EXPECT_STREQ(tw_error_message(nullptr), "");
  tw_close(nullptr);
  tw_error_free(nullptr);
  EXPECT_EQ(tw_version(), LibraryVersion());
}

TEST(CTest, ThreadsShareATensor) {
  constexpr size_t kThreads = 4;
  constexpr size_t kRowBytes = 4000;
  for (const char* recipe : {"float32[64,1000] normal", "float32[64,1000] normal | softmax",
                             "float32[64,1000] uniform profile=torch"}) {
    const Handle tensor = OpenHandle(recipe);
    std::string bytes(tw_byte_size(tensor.get()), '?');
    std::vector<std::thread> threads;
    threads.reserve(kThreads);
    for (size_t first = 0; first < kThreads; ++first) {
      threads.emplace_back([&, first] {
        for (size_t row = first; row < 64; row += kThreads) {
          EXPECT_EQ(Message(tw_read(tensor.get(), row * 1000, &bytes[row * kRowBytes], kRowBytes)),
                    "");
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_TRUE(bytes == BytesOf(Make(recipe))) << recipe;
  }
}

// Lets memory run out at each allocation in turn, until there is enough for `call`.
void ExpectToSurviveRunningOut(const std::function<tw_error*()>& call) {
  for (int64_t allowed = 0;; ++allowed) {
    tw_error* error = nullptr;
    {
      const AllocationLimit limit(allowed);
      error = call();
    }
    ASSERT_TRUE(error != nullptr || allowed > 0) << "the limit had no effect";
    if (error == nullptr) return;
    ASSERT_THAT(Message(error), HasSubstr("memory")) << allowed;
  }
}

TEST(CTest, RunningOutOfMemoryIsAnError) {
  tw_tensor* opened = nullptr;
  const char* recipe = R"(float32[4,50] normal({float32[50] uniform}) | sort name="a b")";
  ExpectToSurviveRunningOut([&] { return tw_open(recipe, "[3,1],:", &opened); });
  const Handle tensor(opened, tw_close);
  std::string bytes(400, '?');
  ExpectToSurviveRunningOut([&] { return tw_read(opened, 0, bytes.data(), bytes.size()); });
  EXPECT_EQ(bytes, BytesOf(Make(recipe, "[3,1],:")));

  ExpectToSurviveRunningOut([&] { return tw_open_in_plan(kPlan, "größe", nullptr, &opened); });
  tw_close(opened);
}

}  // namespace
}  // namespace tensorwell::test
