#pragma once

#include <cstdint>
#include <vector>

#include "tensorwell/core/element.h"

// Calls of Elements that are chosen at run time, so that one test serves every way to compile them.
namespace tensorwell::test {

struct Request {
  enum Method { kBits, kBernoulli, kWholeRange, kUniform, kNormal, kTruncatedNormal };

  Elements elements;
  DTypeIds::Id scalar = DTypeIds::kBool;
  Method method = kBits;
  double reals[4] = {};  // The parameters, in order.
  uint64_t low = 0;      // An integer uniform's, modulo 2^64.
  uint64_t high = 0;
};

template <DTypeIds::Id kId>
TW_PORTABLE Encoded<kId> ScalarAs(const Request& request, uint64_t i) {
  using T = Encoded<kId>;
  using Bound = Elements::Bound<T>;
  const Elements& x = request.elements;
  const double* p = request.reals;
  if (request.method == Request::kBernoulli) return x.Bernoulli<T>(i, p[0]);
  if constexpr (kId != DTypeIds::kBool) {
    if (request.method == Request::kWholeRange) return x.Uniform<T>(i);
    if (request.method == Request::kNormal) return x.Normal<T>(i, p[0], p[1]);
    if (request.method == Request::kTruncatedNormal) {
      return x.TruncatedNormal<T>(i, p[0], p[1], p[2], p[3]);
    }
    if (request.method == Request::kUniform) {
      if constexpr (internal::kIsFloat<kId>) {
        return x.Uniform<T>(i, p[0], p[1]);
      } else {
        return x.Uniform<T>(i, static_cast<Bound>(request.low), static_cast<Bound>(request.high));
      }
    }
  }
  return x.Bits<T>(i);
}

inline constexpr int kDTypeCount = internal::kDTypeRows.size();

template <int kRow = 0>
TW_PORTABLE uint64_t ScalarOf(const Request& request, uint64_t i) {
  if constexpr (kRow == kDTypeCount) {
    return UINT64_MAX;
  } else {
    constexpr auto kId = static_cast<DTypeIds::Id>(kRow);
    if constexpr (internal::kIsFloat<kId> || internal::kIsInteger<kId> || kId == DTypeIds::kBool) {
      if (request.scalar == kId) return ScalarAs<kId>(request, i).bits;
    }
    return ScalarOf<kRow + 1>(request, i);
  }
}

// Each program links one definition of these two.

// The bits of scalars first, first + 1, ...
std::vector<uint64_t> MakeScalars(const Request& request, uint64_t first, uint64_t count);

// a * b + c, as the compiler pleases.
struct PlainSum {
  float value;
  bool meant_to_fuse;
};
PlainSum MultiplyAndAdd(float a, float b, float c);

}  // namespace tensorwell::test
