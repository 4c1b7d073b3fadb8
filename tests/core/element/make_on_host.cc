#include "tensorwell/tests/core/element/request.h"

namespace tensorwell::test {

std::vector<uint64_t> MakeScalars(const Request& request, uint64_t first, uint64_t count) {
  std::vector<uint64_t> scalars(count);
  for (uint64_t i = 0; i < count; ++i) scalars[i] = ScalarOf(request, first + i);
  return scalars;
}

PlainSum MultiplyAndAdd(float a, float b, float c) {
#if defined(__OPTIMIZE__) && (defined(__FMA__) || defined(__aarch64__))
  return {a * b + c, true};
#else
  const volatile float product = a * b;
  return {product + c, false};
#endif
}

}  // namespace tensorwell::test
