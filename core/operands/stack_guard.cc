#include <algorithm>
#include <cstdint>
#include <exception>
#include <system_error>
#include <utility>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/resources.h"

namespace tensorwell::internal {
namespace {

// More than any distribution or step takes, with the views and conversions of its operands.
constexpr size_t kStackPerCall = size_t{192} << 10;
constexpr size_t kNewStackBytes = size_t{16} << 20;

// It is vast if the thread's stack is not known.
size_t StackLeft() {
  thread_local const uintptr_t kBottom = StackBottom();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - kBottom;
}

class StackGuard final : public Elementwise {
 public:
  StackGuard(SharedSource source, size_t needed)
      : Elementwise(0), source_(*DependOn(std::move(source))), needed_(needed) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    if (StackLeft() >= needed_) return source_.Sample(tile, out);
    std::exception_ptr failure;
    const auto sample = [&] {
      // Not every system passes it on to a new thread.
      const DefaultFloatEnvironment environment;
      try {
        source_.Sample(tile, out);
      } catch (...) {
        failure = std::current_exception();
      }
    };
    try {
      const Thread joined(sample, kNewStackBytes);
    } catch (const std::system_error&) {
      throw ReadFailure(OutOfMemory("out of memory for the stack of a deep recipe"));
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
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
