#include "tensorwell/core/base/float_environment.h"

#include <bit>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

// <cfenv> knows nothing of flush-to-zero, and takes longer than a small tensor does.
namespace tensorwell::internal {
namespace {

static_assert(std::endian::native == std::endian::little, "kernels store lanes as they are");

#if defined(__x86_64__)
constexpr uint64_t kDefaultControl = 0x1F80;
constexpr uint64_t kStatusFlags = 0x3F;
uint64_t ReadControl() { return _mm_getcsr(); }
void WriteControl(uint64_t control) { _mm_setcsr(static_cast<unsigned>(control)); }
#elif defined(__aarch64__)
constexpr uint64_t kDefaultControl = 0;
constexpr uint64_t kStatusFlags = 0;
uint64_t ReadControl() {
  uint64_t control = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(control));
  return control;
}
void WriteControl(uint64_t control) { __asm__ volatile("msr fpcr, %0" : : "r"(control)); }
#else
#error "tensorwell runs on x86-64 and 64-bit Arm"
#endif

bool IsDefault(uint64_t control) { return (control & ~kStatusFlags) == kDefaultControl; }

}  // namespace

DefaultFloatEnvironment::DefaultFloatEnvironment() : saved_(ReadControl()) {
  if (!IsDefault(saved_)) WriteControl(kDefaultControl);
}

DefaultFloatEnvironment::~DefaultFloatEnvironment() {
  if (!IsDefault(saved_)) WriteControl(saved_);
}

}  // namespace tensorwell::internal
