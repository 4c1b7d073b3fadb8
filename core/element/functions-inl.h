// Our own elementary functions, defined to the bit in docs/spec/stream.md. They use only IEEE
// + - * /, each rounded by itself, so every CPU agrees. Errors are as tests/core/kernels_test.cc
// bounds them; the coefficients come from scripts/fit-polynomials.
//
// Included inside a namespace: see formulas.h.

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
// The same in two parts, of which the first times any exponent is exact.
inline constexpr double kLn2Head = 0x1.62e42feep-1;
inline constexpr double kLn2Tail = 0x1.a39ef35793c76p-33;

// c0 + x * (c1 + x * (...)).
template <class V, class... Rest>
TW_FORMULA V Horner(V x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat<V>(c0);
  } else {
    return c0 + x * Horner(x, rest...);
  }
}

// The natural logarithm of 2^e * m, for m in [sqrt(1/2), sqrt(2)). It sums the series of
// 2 atanh(s), arranged so that the leading term f is exact.
template <class V>
TW_FORMULA V LogOfParts(V e, V m) {
  const V f = m - 1.0;
  const V s = f / (m + 1.0);
  const V z = s * s;
  V series;
  if constexpr (sizeof(LaneOf<V>) == 4) {
    series = Horner(z, 0x1.55555cp-1, 0x1.997c30p-2, 0x1.2ee610p-2);
  } else {
    series = Horner(z, 0x1.5555555555558p-1, 0x1.99999999952e2p-2, 0x1.2492492df148dp-2,
                    0x1.c71c62e5800a1p-3, 0x1.7462b4ab2ef6bp-3, 0x1.39fe606542ddep-3,
                    0x1.2b584aae78a57p-3);
  }
  return e * kLn2 + (f - s * (f - z * series));
}

// For positive, finite x that is not subnormal. Within 2 ulp.
TW_FORMULA Vec<float> Log(Vec<float> x) {
  const auto root_half = Constant<int32_t>(0x3F3504F3);
  const auto offset = As<int32_t>(x) - root_half;
  const auto m = (offset & Constant<int32_t>(0x007FFFFF)) + root_half;
  return LogOfParts(ToFloat(ShiftRight<23>(offset)), As<float>(m));
}

struct LogParts {
  Vec<double> e, m;
};

TW_FORMULA LogParts SplitForLog(Vec<double> x) {
  constexpr uint64_t kRootHalf = 0x3FE6A09E667F3BCD;
  constexpr uint64_t kOne = 0x3FF0000000000000;
  const auto offset = As<uint64_t>(x) + Constant<uint64_t>(kOne - kRootHalf);
  const auto m = (offset & Constant<uint64_t>(0x000FFFFFFFFFFFFF)) + Constant<uint64_t>(kRootHalf);
  const auto biased = ShiftRight<52>(offset) | As<uint64_t>(Splat<Vec<double>>(0x1p52));
  return {As<double>(biased) - (0x1p52 + 1023), As<double>(m)};
}

TW_FORMULA Vec<double> Log(Vec<double> x) {
  const auto [e, m] = SplitForLog(x);
  return LogOfParts(e, m);
}

// log(1 + x), for finite x > -1. Within 3 ulp.
template <class V>
TW_FORMULA V Log1p(V x) {
  const auto u = 1.0 + x;
  return Log(u) + (x - (u - 1.0)) / u;
}

// exp(r) - 1, for |r| <= ln(2) / 2.
TW_FORMULA Vec<double> Expm1NearZero(Vec<double> r) {
  return r + (r * r) * Horner(r, 0x1.0000000000001p-1, 0x1.5555555555556p-3, 0x1.5555555553d68p-5,
                              0x1.11111111109b5p-7, 0x1.6c16c17889ef1p-10, 0x1.a01a01a7c2efep-13,
                              0x1.a019b9149a41cp-16, 0x1.71de0db2f6b19p-19, 0x1.28917c89a43a7p-22,
                              0x1.af389ecfc4b9cp-26);
}

// For any x but NaN, with gradual underflow. Within 1.5 ulp.
TW_FORMULA Vec<double> Exp(Vec<double> x) {
  using V = Vec<double>;
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  x = Min(Max(x, Splat<V>(-750)), Splat<V>(710));
  const V rounded = x * 0x1.71547652b82fep+0 + kRounder;
  const V k = rounded - kRounder;
  const V r = (x - k * kLn2Head) - k * kLn2Tail;

  // 2^k may not be a double, but its two halves are. `twice_biased` is k + 2 * 1023.
  const auto twice_biased = As<uint64_t>(rounded) - As<uint64_t>(Splat<V>(kRounder - 2046));
  const auto half = ShiftRight<1>(twice_biased);
  return (1.0 + Expm1NearZero(r)) * As<double>(ShiftLeft<52>(half)) *
         As<double>(ShiftLeft<52>(twice_biased - half));
}

// exp(x) - 1, for any x but NaN. Within 5 ulp.
TW_FORMULA Vec<double> Expm1(Vec<double> x) {
  return IfThenElse(kLn2 / 2 < Abs(x), Exp(x) - 1.0, Expm1NearZero(x));
}

// sin(pi * x), for |x| <= 1/2. Within 3.5 ulp in float32, and 5 ulp in float64.
template <class V>
TW_FORMULA V SinPi(V x) {
  if constexpr (sizeof(LaneOf<V>) == 4) {
    return x * Horner(x * x, 0x1.921fb6p+1, -0x1.4abbc4p+2, 0x1.4668f0p+1, -0x1.32531ep-1,
                      0x1.3e1420p-4);
  } else {
    return x * Horner(x * x, 0x1.921fb54442d17p+1, -0x1.4abbce625bd83p+2, 0x1.466bc677522bdp+1,
                      -0x1.32d2cce1ea145p-1, 0x1.5078327046959p-4, -0x1.e30631bdf732dp-8,
                      0x1.e89f6fe44fe7bp-12, -0x1.62903d02bb153p-16);
  }
}
