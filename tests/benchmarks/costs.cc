// Holds real time to the work that Cost declares, over random recipes and windows.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "tensorwell/core/recipe.h"
#include "tensorwell/server/admission/block_plan.h"
#include "tensorwell/server/scheduler/cpu_meter.h"
#include "tensorwell/tests/benchmarks/worker.h"
#include "tensorwell/tests/support/random_recipes.h"

namespace tensorwell::benchmarks {
namespace {

// Of one case, unless a single element takes more. Cases above the second are passed over.
constexpr uint64_t kUsualWork = 5 * server::kBlockWork;
constexpr uint64_t kMostWork = 500 * server::kBlockWork;
constexpr uint64_t kMostBytes = 8 << 20;

// The least CPU time of a few tries, in nanoseconds. Each has a new generator, which remembers
// nothing.
absl::StatusOr<double> TimeFill(const Reader& like, Range range, uint64_t block_elements,
                                std::vector<std::byte>& out) {
  auto least = std::chrono::nanoseconds::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(like.generator().spec()));
    TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open(like.window()));
    server::TakeThreadCpuTime();
    for (uint64_t done = 0; done < *range.count; done += block_elements) {
      const uint64_t bytes = std::min(block_elements, *range.count - done) * reader.dtype().size();
      TW_RETURN_IF_ERROR(reader.Fill(range.first + done, std::span(out).first(bytes)));
    }
    least = std::min(least, server::TakeThreadCpuTime());
  }
  return static_cast<double>(least.count());
}

// The greatest of some ratios, and its case.
struct Worst {
  void Offer(double offered, const Reader& reader, Range range) {
    if (offered <= ratio) return;
    ratio = offered;
    example = absl::StrFormat("%s sliced %.100s, %d elements from %d",
                              FormatRecipe(reader.generator().spec(), 8),
                              FormatSlice(reader.window()), *range.count, range.first);
  }

  void Print() const {
    std::cerr << absl::StrFormat("\n%s, %.1f times: %s\n", name, ratio, example);
  }

  std::string_view name;
  double ratio = 0;
  std::string example = {};
};

// Gives the worst time over the declared work, and the worst that cutting into blocks adds.
absl::StatusOr<Samples> MeasureCosts(Arguments arguments) {
  TW_ASSIGN_OR_RETURN(const int64_t cases, ParseCount(arguments[0]));
  std::vector<std::byte> out(kMostBytes);
  TW_ASSIGN_OR_RETURN(const Spec plain, ParseRecipe("uint32[262144] bits"));
  TW_ASSIGN_OR_RETURN(const Generator words, Generator::Create(plain));
  TW_ASSIGN_OR_RETURN(const Reader unit_reader, words.Open());
  const uint64_t word_count = unit_reader.element_count();
  TW_ASSIGN_OR_RETURN(double unit, TimeFill(unit_reader, {0, word_count}, word_count, out));
  unit /= static_cast<double>(word_count);

  Worst filling{"Slowest beside its declared work"};
  Worst cutting{"Slowest in a server's blocks"};
  test::RandomRecipes recipes(1);
  for (int64_t i = 0; i < cases; ++i) {
    const Generator generator = recipes.Next();
    const absl::StatusOr<Reader> reader = generator.Open(recipes.WindowOf(generator.spec().shape));
    if (!reader.ok()) continue;
    const size_t element_bytes = reader->dtype().size();
    const uint64_t first = i % 2 == 0 ? 0 : reader->element_count() / 3;
    const uint64_t least_work = reader->cost({first, 1}).work;
    if (least_work > kMostWork || reader->cost().memory_bytes > 8 * kMostBytes) continue;
    uint64_t count = std::min(reader->element_count() - first, kMostBytes / element_bytes);
    while (reader->cost({first, count}).work > std::max(kUsualWork, 4 * least_work)) count /= 2;
    const Range range{first, count};

    // Whatever takes less than this, a server does on the spot.
    const double least = server::kInlineWork * unit;
    const uint64_t work = reader->cost(range).work;
    const size_t block = server::PlanBlocks(*reader, range, 1 << 20, work).block_elements;
    const absl::StatusOr<double> timed = TimeFill(*reader, range, count, out);
    if (absl::IsInvalidArgument(timed.status())) continue;  // An operand has a bad element.
    TW_ASSIGN_OR_RETURN(const double whole, timed);
    filling.Offer(whole / std::max(least, static_cast<double>(work) * unit), *reader, range);
    if (block < count) {
      TW_ASSIGN_OR_RETURN(const double cut, TimeFill(*reader, range, block, out));
      cutting.Offer(cut / std::max(least, whole), *reader, range);
    }
  }
  filling.Print();
  cutting.Print();
  return Samples{filling.ratio, cutting.ratio};
}

absl::Status Main(Arguments /*arguments*/) {
  return AnswerRequests("ready", {{"costs", {1, MeasureCosts}}});
}

}  // namespace
}  // namespace tensorwell::benchmarks

int main(int argc, char** argv) {
  return tensorwell::benchmarks::RunProgram(argc, argv, tensorwell::benchmarks::Main);
}
