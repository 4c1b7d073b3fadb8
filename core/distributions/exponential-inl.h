// The exponential's inverse CDF, which `truncated_normal` uses too.

#if defined(TENSORWELL_CORE_DISTRIBUTIONS_EXPONENTIAL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWELL_CORE_DISTRIBUTIONS_EXPONENTIAL_INL_H_
#undef TENSORWELL_CORE_DISTRIBUTIONS_EXPONENTIAL_INL_H_
#else
#define TENSORWELL_CORE_DISTRIBUTIONS_EXPONENTIAL_INL_H_
#endif

#include "tensorwell/core/kernel/math-inl.h"
#include "tensorwell/core/kernel/math.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {

// The exponential law cut off at `limit`. The rate may be 0, or the limit infinite, but not both.
class CutExponential {
 public:
  CutExponential(double rate, double limit)
      : rate_(rate), limit_(limit), mass_(-math::Expm1(-(rate * limit))) {}

  HWY_INLINE Vec<double> Quantile(Vec<double> u) const {
    // So little of the law is flat to the last digit, and the product below could underflow.
    if (mass_ < 0x1p-60) return u * limit_;
    return (0.0 - Log1p(u * -mass_)) / rate_;
  }

 private:
  double rate_;
  double limit_;
  double mass_;
};

}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
