// From a value of the working type to a dtype's bits. Each narrowing takes the bits of a float32
// within the dtype's range.
//
// Included inside a namespace: see formulas.h.

// Compares and selects, because Min and Max order -0 and +0 differently on x86 and Arm.
template <class W>
struct Clamp {
  Vec<W> raise_below, least, greatest;

  static TW_FORMULA Clamp To(const ClampBounds& bounds) {
    return {Splat<Vec<W>>(bounds.raise_below), Splat<Vec<W>>(bounds.least),
            Splat<Vec<W>>(bounds.greatest)};
  }

  TW_FORMULA Vec<W> operator()(Vec<W> x) const {
    return IfThenElse(greatest < x, greatest, IfThenElse(x < raise_below, least, x));
  }
};

// The result is the high half of each lane.
TW_FORMULA Vec<uint32_t> RoundForBfloat16(Vec<uint32_t> bits) {
  return bits + Constant<uint32_t>(0x7FFF) + (ShiftRight<16>(bits) & Constant<uint32_t>(1));
}

// The exponent's own code, but 2^-127 is subnormal in float32, and all below it saturates.
TW_FORMULA Vec<uint32_t> ToPower(Vec<uint32_t> bits) {
  const auto code = As<int32_t>(ShiftRight<23>(bits + Constant<uint32_t>(0x00400000)));
  return As<uint32_t>(IfThenZeroElse(As<int32_t>(bits) < Constant<int32_t>(0x00600000), code));
}

// Adds to |x| a power of two whose last place is the dtype's, so that the adder does the rounding
// and leaves the fraction in the low bits. The exponent's code rides in those low bits too. Bits
// above the dtype's bytes are left as they fall.
template <DTypeIds::Id kId>
TW_FORMULA Vec<uint32_t> ToSmallFloat(Vec<uint32_t> bits) {
  constexpr FloatFormat kFormat = kFormatOf<kId>;
  constexpr int kDropped = 23 - kFormat.fraction_bits;
  constexpr uint32_t kLeastNormal = static_cast<uint32_t>(kFormat.least_exponent + 127) << 23;
  constexpr int kSignShift = 32 - kBitsOf<kId>;
  const auto exponent =
      Max(bits & Constant<uint32_t>(0x7F800000), Constant<uint32_t>(kLeastNormal));
  const auto rounder = exponent + ShiftRight<kDropped>(exponent) +
                       Constant<uint32_t>((uint32_t{kDropped} << 23) - (kLeastNormal >> kDropped));
  const auto code = As<uint32_t>(Abs(As<float>(bits)) + As<float>(rounder));
  const auto sign_bit = Constant<uint32_t>(1U << (kBitsOf<kId> - 1));
  if constexpr (kFormat.specials == Specials::kIeee || kFormat.specials == Specials::kNan) {
    return OrAnd(code, ShiftRight<kSignShift>(bits), sign_bit);
  } else {
    const auto magnitude = code & (sign_bit - Constant<uint32_t>(1));
    const auto result = OrAnd(magnitude, ShiftRight<kSignShift>(bits), sign_bit);
    if constexpr (kFormat.specials == Specials::kNone) {
      return result;
    } else {
      return IfThenZeroElse(magnitude == Constant<uint32_t>(0), result);
    }
  }
}
