// From draws to the values that distributions start with, as in docs/spec/stream.md.
//
// Included inside a namespace: see formulas.h.

// The two words of a float64 or 64-bit draw, each in a 64-bit lane. Conversion to a double wants
// them apart.
struct WideDraw {
  Vec<uint64_t> high, low;

  TW_FORMULA Vec<uint64_t> Joined() const { return ShiftLeft<32>(high) | low; }
};

// Exactly `power + word * power * 2^-52`, for a power of two: the word becomes its low digits.
TW_FORMULA Vec<double> Under(double power, Vec<uint64_t> word) {
  return As<double>(word | As<uint64_t>(Splat<Vec<double>>(power)));
}

// Uniform on [0, 1), on an even grid.
TW_FORMULA Vec<float> Unit(Vec<uint32_t> draw) {
  return ToFloat(As<int32_t>(ShiftRight<8>(draw))) * 0x1p-24;
}
TW_FORMULA Vec<double> Unit(WideDraw draw) {
  const auto low = draw.low & Constant<uint64_t>(0xFFFFF800);
  return (Under(0x1p20, draw.high) - (0x1p20 + 0x1p-12)) + Under(0x1p-12, low);
}

// Uniform on (0, 1], and finest near 0, where a logarithm needs it.
TW_FORMULA Vec<float> Positive(Vec<uint32_t> draw) {
  return ToFloat(As<int32_t>(ShiftRight<1>(draw))) * 0x1p-31 + 0x1p-32;
}
TW_FORMULA Vec<double> Positive(WideDraw draw) {
  return (Under(0x1p20, draw.high) - 0x1p20) + (Under(0x1p-12, draw.low) - (0x1p-12 - 0x1p-65));
}

// A draw as a fraction of a turn, folded by half turns to an angle of pi * x with |x| <= 1/2.
template <class W>
struct Angle {
  Vec<W> x;
  Vec<W> sign;  // -0 where the fold turned the vector round.
};

TW_FORMULA Angle<float> Fold(Vec<uint32_t> draw) {
  return {ToFloat(As<int32_t>(draw + draw)) * 0x1p-32,
          As<float>((draw + Constant<uint32_t>(1U << 30)) & Constant<uint32_t>(1U << 31))};
}
TW_FORMULA Angle<double> Fold(WideDraw draw) {
  const auto shifted = draw.high + Constant<uint64_t>(1U << 30);
  const auto high =
      Under(0x1p21, shifted & Constant<uint64_t>(INT32_MAX)) - (0x1p21 + 0x1p-11 + 0.5);
  return {high + Under(0x1p-11, draw.low),
          As<double>(ShiftLeft<32>(shifted) & Constant<uint64_t>(uint64_t{1} << 63))};
}

// The radius of a Box-Muller pair, from Log(Positive(draw)), with the sign that the fold took. The
// pair is this times Cosine and Sine.
template <class W>
TW_FORMULA Vec<W> Radius(Vec<W> log, const Angle<W>& angle) {
  return Sqrt(-2.0 * log) ^ angle.sign;
}
template <class W>
TW_FORMULA Vec<W> Cosine(const Angle<W>& angle) {
  return SinPi(0.5 - Abs(angle.x));
}
template <class W>
TW_FORMULA Vec<W> Sine(const Angle<W>& angle) {
  return SinPi(angle.x);
}

// origin + step * z, also where only the product overflows.
template <class V>
TW_FORMULA V Move(V origin, V step, V z) {
  constexpr auto kId = sizeof(LaneOf<V>) == 4 ? DTypeIds::kFloat32 : DTypeIds::kFloat64;
  constexpr double kGreatest = kFormatOf<kId>.greatest;
  const V x = origin + step * z;
  const auto overflowed = kGreatest < Abs(x);
  if (!InAnyLane<V>(overflowed)) [[likely]]
    return x;
  return IfThenElse(overflowed, 2.0 * (origin * 0.5 + (step * 0.5) * z), x);
}

// The exponential law cut off at `limit`. The rate may be 0, or the limit infinite, but not both.
class CutExponential {
 public:
  TW_FORMULA CutExponential(double rate, double limit)
      : rate_(rate), limit_(limit), mass_(-GetLane(Expm1(Splat<Vec<double>>(-rate) * limit))) {}

  TW_FORMULA Vec<double> Quantile(Vec<double> u) const {
    // So little of the law is flat to the last digit, and the product below could underflow.
    if (mass_ < 0x1p-60) return u * limit_;
    return (0.0 - Log1p(u * -mass_)) / rate_;
  }

 private:
  double rate_;
  double limit_;
  double mass_;
};

// Whether a truncated normal rejects a distance from its edge. See Proposal.
TW_FORMULA auto RejectsDistance(Vec<double> distance, double peak, WideDraw draw) {
  const auto miss = distance - peak;
  return -0.5 * (miss * miss) < Log(Positive(draw));
}
