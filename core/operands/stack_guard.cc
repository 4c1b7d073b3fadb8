#include <pthread.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <utility>

#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/resources.h"

namespace tensorwell::internal {
namespace {

// More than any distribution or step takes, with the views and conversions of its operands.
constexpr size_t kStackPerCall = size_t{192} << 10;
constexpr size_t kNewStackBytes = size_t{16} << 20;

// It is vast if the thread's stack is not known.
size_t StackLeft() {
  thread_local const uintptr_t kBottom = [] {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return uintptr_t{0};
    void* bottom = nullptr;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    return reinterpret_cast<uintptr_t>(bottom);
  }();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kBottom;
}

class StackGuard final : public Elementwise {
 public:
  StackGuard(SharedSource source, size_t needed)
      : Elementwise(0), source_(*DependOn(std::move(source))), needed_(needed) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    if (StackLeft() >= needed_) return source_.Sample(tile, out);
    Job job{source_, tile, out};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kNewStackBytes);
    pthread_t thread = {};
    const int error = pthread_create(&thread, &attributes, Run, &job);
    pthread_attr_destroy(&attributes);
    if (error != 0) throw ReadFailure(OutOfMemory("out of memory for the stack of a deep recipe"));
    pthread_join(thread, nullptr);
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  struct Job {
    const TileSource& source;
    const Tile& tile;
    std::byte* out;
    std::exception_ptr failure = nullptr;
  };

  // A new thread inherits the floating-point environment.
  static void* Run(void* argument) {
    Job& job = *static_cast<Job*>(argument);
    try {
      job.source.Sample(job.tile, job.out);
    } catch (...) {
      job.failure = std::current_exception();
    }
    return nullptr;
  }

  const TileSource& source_;
  size_t needed_;
};

}  // namespace

SharedSource WithEnoughStack(SharedSource source, uint64_t chain) {
  constexpr uint64_t kShortChain = 4;
  if (chain <= kShortChain) return source;
  // The next guard comes after one spec's calls at most, or else a short chain ends.
  const uint64_t calls = std::min<uint64_t>(chain, 1 + kMaxSteps + kShortChain);
  return std::make_shared<StackGuard>(std::move(source), calls * kStackPerCall);
}

}  // namespace tensorwell::internal
