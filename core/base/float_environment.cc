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
// MXCSR, with the x87's control word above it. Newer compilers use the x87 for fmod.
constexpr uint64_t kDefaultControl = uint64_t{0x037F} << 32 | 0x1F80;
constexpr uint64_t kStatusFlags = 0x3F;
uint64_t ReadControl() {
  uint16_t x87 = 0;
  __asm__ volatile("fnstcw %0" : "=m"(x87));
  return uint64_t{x87} << 32 | _mm_getcsr();
}
void WriteControl(uint64_t control) {
  _mm_setcsr(static_cast<uint32_t>(control));
  // A flag that is still set would trap as soon as it was unmasked.
  const auto x87 = static_cast<uint16_t>(control >> 32);
  __asm__ volatile("fnclex; fldcw %0" : : "m"(x87));
}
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
