// The worker that measures the library in-process, and the CPU's own limits. It greets with the
// vector targets, best first, and every request starts with one of them.

#include <cstdint>
#include <functional>
#include <future>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/tensor.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/tests/benchmarks/buffer.h"
#include "tensorwell/tests/benchmarks/limits.h"
#include "tensorwell/tests/benchmarks/worker.h"

namespace tensorwell::benchmarks {
namespace {

// Runs `measure(thread)` on that many threads at once, and adds up their rates.
absl::StatusOr<Samples> AddUp(int64_t threads,
                              const std::function<absl::StatusOr<Samples>(int64_t)>& measure) {
  std::vector<std::future<absl::StatusOr<Samples>>> others;
  for (int64_t i = 1; i < threads; ++i) {
    others.push_back(std::async(std::launch::async, measure, i));
  }
  TW_ASSIGN_OR_RETURN(Samples total, measure(0));
  for (auto& other : others) {
    TW_ASSIGN_OR_RETURN(const Samples rate, other.get());
    total[0] += rate[0];
  }
  return total;
}

// TARGET RECIPE SLICE ELEMENTS BUFFERS THREADS_PER_BUFFER MILLISECONDS -> elements per second.
absl::StatusOr<Samples> MeasureFill(Buffer& buffer, Arguments arguments) {
  TW_RETURN_IF_ERROR(SetVectorTarget(arguments[0]));
  TW_ASSIGN_OR_RETURN(const Spec spec, ParseRecipe(arguments[1]));
  TW_ASSIGN_OR_RETURN(const Window window, ParseSlice(arguments[2], spec.shape));
  TW_ASSIGN_OR_RETURN(const int64_t count, ParseCount(arguments[3]));
  TW_ASSIGN_OR_RETURN(const int64_t buffers, ParseCount(arguments[4]));
  TW_ASSIGN_OR_RETURN(const int threads, ParseCount(arguments[5]));
  TW_ASSIGN_OR_RETURN(const int64_t milliseconds, ParseCount(arguments[6]));
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(spec));
  TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open(window));
  const size_t bytes = count * spec.dtype.size();
  TW_ASSIGN_OR_RETURN(const std::span<std::byte> memory, buffer.Take(buffers * bytes));

  return AddUp(buffers, [&](int64_t index) {
    const std::span<std::byte> out = memory.subspan(index * bytes, bytes);
    // Each fill makes new values, or the branch predictor would learn where the retries fall.
    uint64_t first = 0;
    return MeasureRate(count, milliseconds, [&] {
      if (first + count > reader.element_count()) first = 0;
      return FillInParallel(reader, std::exchange(first, first + count), out, {.threads = threads});
    });
  });
}

// TARGET RECIPE MILLISECONDS -> elements per second, from a Spec with a new seed to a whole tensor.
absl::StatusOr<Samples> MeasureWhole(Buffer& buffer, Arguments arguments) {
  TW_RETURN_IF_ERROR(SetVectorTarget(arguments[0]));
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(arguments[1]));
  TW_ASSIGN_OR_RETURN(const int64_t milliseconds, ParseCount(arguments[2]));
  TW_ASSIGN_OR_RETURN(const int64_t count, CountElements(spec.shape));
  TW_ASSIGN_OR_RETURN(const std::span<std::byte> out, buffer.Take(count * spec.dtype.size()));
  return MeasureRate(count, milliseconds, [&]() -> absl::Status {
    ++spec.seed;
    TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(spec));
    TW_ASSIGN_OR_RETURN(const Reader reader, generator.Open());
    return reader.Fill(0, out);
  });
}

// TARGET THREADS MILLISECONDS -> xors of 64-bit lanes per second.
absl::StatusOr<Samples> MeasureLimit(Arguments arguments) {
  TW_RETURN_IF_ERROR(SetVectorTarget(arguments[0]));
  TW_ASSIGN_OR_RETURN(const int64_t threads, ParseCount(arguments[1]));
  TW_ASSIGN_OR_RETURN(const int64_t milliseconds, ParseCount(arguments[2]));
  const InstructionLoop loop = XorLoop(arguments[0]);
  if (loop.run == nullptr) return Samples{};
  return AddUp(threads, [&](int64_t) {
    return MeasureRate(InstructionLoop::kInstructions * loop.lanes, milliseconds, [&] {
      loop.run();
      return absl::OkStatus();
    });
  });
}

// TARGET RECIPE SLICE MILLISECONDS -> seconds from a Spec to a new Tensor, which is then freed.
absl::StatusOr<Samples> MeasureGenerate(Arguments arguments) {
  constexpr int kCallsPerStep = 256;
  TW_RETURN_IF_ERROR(SetVectorTarget(arguments[0]));
  TW_ASSIGN_OR_RETURN(Spec spec, ParseRecipe(arguments[1]));
  Window window;
  if (arguments[2] != "...") {
    TW_ASSIGN_OR_RETURN(window, ParseSlice(arguments[2], spec.shape));
  }
  TW_ASSIGN_OR_RETURN(const int64_t milliseconds, ParseCount(arguments[3]));
  TW_ASSIGN_OR_RETURN(const Samples rate, MeasureRate(kCallsPerStep, milliseconds, [&] {
                        for (int i = 0; i < kCallsPerStep; ++i) {
                          ++spec.seed;
                          TW_RETURN_IF_ERROR(Generate(spec, window).status());
                        }
                        return absl::OkStatus();
                      }));
  return Samples{1 / rate[0]};
}

absl::Status Main(Arguments) {
  Buffer buffer;
  return AnswerRequests(absl::StrJoin(VectorTargets(), " "),
                        {{"fill", {7, std::bind_front(MeasureFill, std::ref(buffer))}},
                         {"whole", {3, std::bind_front(MeasureWhole, std::ref(buffer))}},
                         {"limit", {3, MeasureLimit}},
                         {"generate", {4, MeasureGenerate}}});
}

}  // namespace
}  // namespace tensorwell::benchmarks

int main(int argc, char** argv) {
  return tensorwell::benchmarks::RunProgram(argc, argv, tensorwell::benchmarks::Main);
}
