#pragma once

#include <cmath>
#include <cstdint>

#include "tensorwell/core/element/formulas.h"
#include "tensorwell/core/element/parameters.h"
#include "tensorwell/core/element/words.h"

// Distributions, a scalar at a time. A law's Read gives the blocks of one try for a group, and its
// Try makes one of the four scalars from those. A Value is an integer's bits, or a clamped float of
// the working type. Parameters must be ones that a generator accepts, and `words` reads as Words.
namespace tensorwell::internal::element {

template <class Value>
struct Outcome {
  Value value;
  bool rejected = false;
};

// The scalars from `first` on. kCount is 1, or 4 for a whole group.
template <class Law, int kCount>
TW_PORTABLE void Sample(const Law& law, const auto& words, uint64_t first,
                        typename Law::Value (&values)[kCount]) {
  unsigned pending = (1U << kCount) - 1;
  for (uint64_t attempt = 0; pending != 0; ++attempt) {
    const auto blocks = law.Read(words, first / 4, attempt);
    TW_UNROLL
    for (int j = 0; j < kCount; ++j) {
      const auto outcome = law.Try(blocks, kCount == 1 ? static_cast<int>(first % 4) : j);
      if ((pending >> j & 1) != 0) values[j] = outcome.value;
      if (!outcome.rejected) pending &= ~(1U << j);
    }
  }
}

// One draw for each scalar of a group, as wide as W.
template <class W>
class Draws {
 public:
  TW_PORTABLE Draws(const auto& words, uint64_t group, uint64_t draw)
      : high_(words.Read(2 * draw, group)),
        low_(sizeof(W) == 8 ? words.Read(2 * draw + 1, group) : Block{}) {}

  TW_PORTABLE auto operator[](int lane) const {
    if constexpr (sizeof(W) == 4) {
      return Vec<uint32_t>{high_[lane]};
    } else {
      return WideDraw{{high_[lane]}, {low_[lane]}};
    }
  }

 private:
  Block high_;
  Block low_;
};

template <class W>
struct TwoDraws {
  TW_PORTABLE TwoDraws(const auto& words, uint64_t group, uint64_t attempt)
      : first(words, group, 2 * attempt), second(words, group, 2 * attempt + 1) {}

  Draws<W> first;
  Draws<W> second;
};

// `bits` is no law: a block holds 16 bytes of scalars, however many those are. This is one of them.
template <int kBytes>
TW_PORTABLE uint64_t ScalarOfBlock(const Block& block, int lane) {
  if constexpr (kBytes == 8) {
    return Join32(block[2 * lane + 1], block[2 * lane]);
  } else {
    return block[lane * kBytes / 4] >> (lane * kBytes % 4 * 8) & UINT32_MAX >> (32 - 8 * kBytes);
  }
}

struct BernoulliLaw {
  using Value = uint64_t;

  TW_PORTABLE Block Read(const auto& words, uint64_t group, uint64_t /*attempt*/) const {
    return words.Read(0, group);
  }
  TW_PORTABLE Outcome<Value> Try(const Block& block, int lane) const {
    return {block[lane] < threshold ? one : 0};
  }

  int64_t threshold;
  uint64_t one;  // Its bits in the dtype. Those of 0 are 0 in all.
};

// Both integer laws are Lemire's, from "Fast random integer generation in an interval": the high
// half of word * width, rejecting the few words that would make it biased.
struct NarrowIntegerLaw {
  using Value = uint64_t;

  TW_PORTABLE Block Read(const auto& words, uint64_t group, uint64_t attempt) const {
    return words.Read(attempt, group);
  }
  TW_PORTABLE Outcome<Value> Try(const Block& block, int lane) const {
    const uint64_t product = uint64_t{block[lane]} * width;
    return {low + High32(product), Low32(product) < reject_below};
  }

  uint64_t low;
  uint32_t width;
  uint32_t reject_below;
};

struct WideIntegerLaw {
  using Value = uint64_t;

  TW_PORTABLE Draws<Value> Read(const auto& words, uint64_t group, uint64_t attempt) const {
    return {words, group, attempt};
  }
  TW_PORTABLE Outcome<Value> Try(const Draws<Value>& draws, int lane) const {
    const uint64_t draw = draws[lane].Joined().value;
    const auto high = static_cast<uint64_t>(__uint128_t{draw} * width >> 64);
    return {low + (width == 0 ? draw : high), draw * width < reject_below};
  }

  uint64_t low;
  uint64_t width;
  uint64_t reject_below;
};

// Returns `use(law)`, for the integers from `low` on. A width of 0 stands for 2^64.
template <class Use>
TW_PORTABLE auto WithIntegerLaw(uint64_t low, uint64_t width, const Use& use) {
  if (width != 0 && width <= kGreatestNarrowWidth) {
    return use(NarrowIntegerLaw{low, Low32(width), -Low32(width) % Low32(width)});
  }
  return use(WideIntegerLaw{low, width, width == 0 ? 0 : -width % width});
}

template <class W>
struct UniformLaw {
  using Value = Vec<W>;

  TW_PORTABLE UniformLaw(double low, double high, const ClampBounds& bounds)
      : line(UniformLine<W>::Between(low, high)), clamp(Clamp<W>::To(bounds)) {}

  TW_PORTABLE Draws<W> Read(const auto& words, uint64_t group, uint64_t /*attempt*/) const {
    return {words, group, 0};
  }
  TW_PORTABLE Outcome<Value> Try(const Draws<W>& draws, int lane) const {
    const Value x = Value{line.low} + Unit(draws[lane]) * Value{line.width};
    return {clamp(line.halved ? x + x : x)};
  }

  UniformLine<W> line;
  Clamp<W> clamp;
};

template <class W>
struct NormalLaw {
  using Value = Vec<W>;

  TW_PORTABLE NormalLaw(double given_mean, double given_stddev, const ClampBounds& bounds)
      : mean(Splat<Value>(given_mean)),
        stddev(Splat<Value>(given_stddev)),
        clamp(Clamp<W>::To(bounds)) {}

  TW_PORTABLE Draws<W> Read(const auto& words, uint64_t group, uint64_t /*attempt*/) const {
    return {words, group, 0};
  }
  TW_PORTABLE Outcome<Value> Try(const Draws<W>& draws, int lane) const {
    return {Coordinate(PointOf(draws, lane), lane)};
  }

  // Two neighbouring scalars are the coordinates of one point.
  struct Point {
    Angle<W> angle;
    Value radius;
  };
  TW_PORTABLE Point PointOf(const Draws<W>& draws, int lane) const {
    const Angle<W> angle = Fold(draws[lane | 1]);
    return {angle, Radius(Log(Positive(draws[lane & 2])), angle)};
  }
  TW_PORTABLE Value Coordinate(const Point& point, int lane) const {
    const Value z = point.radius * (lane % 2 == 0 ? Cosine(point.angle) : Sine(point.angle));
    return clamp(mean + stddev * z);
  }

  Value mean;
  Value stddev;
  Clamp<W> clamp;
};

// nvcc would make each point twice, since it does not merge operations that are written in PTX.
template <class W>
TW_PORTABLE void Sample(const NormalLaw<W>& law, const auto& words, uint64_t first,
                        Vec<W> (&values)[4]) {
  const Draws<W> draws = law.Read(words, first / 4, 0);
  TW_UNROLL
  for (int lane = 0; lane < 4; lane += 2) {
    const auto point = law.PointOf(draws, lane);
    values[lane] = law.Coordinate(point, lane);
    values[lane + 1] = law.Coordinate(point, lane + 1);
  }
}

template <class W>
struct WideTruncatedLaw {
  using Value = Vec<W>;

  TW_PORTABLE TwoDraws<W> Read(const auto& words, uint64_t group, uint64_t attempt) const {
    return {words, group, attempt};
  }
  TW_PORTABLE Outcome<Value> Try(const TwoDraws<W>& draws, int lane) const {
    const Angle<W> angle = Fold(draws.second[lane]);
    const Value z = Radius(Log(Positive(draws.first[lane])), angle) * Sine(angle);
    return {clamp(Move(mean, stddev, z)), z < a || b < z};
  }

  Value mean, stddev, a, b;
  Clamp<W> clamp;
};

template <class W>
struct EdgeTruncatedLaw {
  using Value = Vec<W>;

  TW_PORTABLE TwoDraws<double> Read(const auto& words, uint64_t group, uint64_t attempt) const {
    return {words, group, attempt};
  }
  TW_PORTABLE Outcome<Value> Try(const TwoDraws<double>& draws, int lane) const {
    const Vec<double> distance = distances.Quantile(Unit(draws.first[lane]));
    return {clamp(Splat<Value>(Move(edge, step, distance).value)),
            RejectsDistance(distance, peak, draws.second[lane])};
  }

  Vec<double> edge, step;
  CutExponential distances;
  double peak;
  Clamp<W> clamp;
};

// Returns `use(law)`.
template <class W, class Use>
TW_PORTABLE auto WithTruncatedLaw(double mean, double stddev, double low, double high,
                                  const ClampBounds& bounds, const Use& use) {
  using V = Vec<W>;
  const Proposal p = sizeof(W) == 8 ? ChooseProposal(mean, stddev, low, high)
                                    : ChooseProposal(RoundParameter(mean), RoundParameter(stddev),
                                                     RoundParameter(low), RoundParameter(high));
  const auto clamp = Clamp<W>::To(bounds);
  if (p.from_edge) {
    return use(EdgeTruncatedLaw<W>{{p.origin}, {p.step}, {p.rate, p.width}, p.peak, clamp});
  }
  return use(WideTruncatedLaw<W>{Splat<V>(p.origin), Splat<V>(p.step), Splat<V>(p.a), Splat<V>(p.b),
                                 clamp});
}

}  // namespace tensorwell::internal::element
