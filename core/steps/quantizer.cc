#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tensorwell/core/dtypes/small_float.h"
#include "tensorwell/core/kernel/memo.h"
#include "tensorwell/core/steps/blocks.h"
#include "tensorwell/core/steps/quantization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensorwell/core/steps/quantizer.cc"
#include "hwy/foreach_target.h"
#include "tensorwell/core/steps/bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwell::internal::HWY_NAMESPACE {
namespace {

using V = Vec<float>;
constexpr size_t kLanes = kLanesOf<float>;

// A magnitude is held as its bits, which order as it does, with infinity and NaN above the rest.
constexpr int32_t kInfinityBits = 0x7F800000;

// A tile's worth of values, after which a whole vector may be touched.
template <class T>
struct Padded {
  Padded() { std::fill(std::end(values) - 32, std::end(values), T{0}); }

  alignas(64) T values[kTileScalars + 32];
};

HWY_INLINE int32_t GreatestMagnitude(const float* values, size_t count) {
  const Tag<int32_t> d;
  auto greatest = hn::Zero(d);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    greatest = hn::Max(greatest, As<int32_t>(hn::Abs(Load(values + i))));
  if (i < count) {
    greatest = hn::Max(greatest, hn::IfThenElseZero(hn::FirstN(d, count - i),
                                                    As<int32_t>(hn::Abs(Load(values + i)))));
  }
  return hn::GetLane(hn::MaxOfLanes(d, greatest));
}

// Replaces `count` values, and no others, by `change(them)`.
template <class Change>
HWY_INLINE void ChangeExactly(float* values, size_t count, const Change& change) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(change(Load(values + i)), values + i);
  if (i == count) return;
  const V last = Load(values + i);
  Store(hn::IfThenElse(hn::FirstN(Tag<float>(), count - i), change(last), last), values + i);
}

// What the data, the scales and the values share.
class BlockSource : public StepSource {
 public:
  BlockSource(const Quantization& quantization, const Shape& shape, SharedSource source)
      : StepSource(std::move(source), 4),
        quantization_(quantization),
        blocks_(quantization, shape),
        top_(quantization.top()) {}

 protected:
  const Quantization& quantization() const { return quantization_; }
  const Blocks& blocks() const { return blocks_; }
  float top() const { return top_; }

  // For some of the tensor's scalars, and for a survey of so many blocks.
  double WorkWith(const Demand& demand, double surveyed) const {
    // A row is read by itself, in whole vectors.
    const auto made = static_cast<double>(RoundUp(blocks_.width(), kGroupPadding * kGroupScalars));
    const double rows = surveyed * static_cast<double>(blocks_.height());
    return StepSource::Work({demand.scalars + rows * made, demand.runs + rows,
                             demand.in_order && blocks_.height() == 1});
  }

  // The greatest magnitude in each of blocks [first, first + count), from the source.
  void Survey(uint64_t first, size_t count, const Cancellation* cancellation,
              int32_t* greatest) const {
    std::fill_n(greatest, count, 0);
    Padded<float> x;
    blocks_.ForEachRunOf(first, count, [&](uint64_t start, uint64_t length) {
      for (uint64_t done = 0; done < length;) {
        if (IsCancelled(cancellation)) return false;
        const size_t taken =
            std::min<uint64_t>(length - done, kTileScalars - (start + done) % kGroupScalars);
        ReadRun(before(), start + done, taken, cancellation, x.values);
        blocks_.Cut(0, start + done, taken, [&](const BlockPiece& piece) HWY_ATTR {
          int32_t& so_far = greatest[piece.block - first];
          so_far = std::max(so_far, GreatestMagnitude(x.values + piece.at, piece.count));
        });
        done += taken;
      }
      return true;
    });
  }

  // Each is a value of the scale type, even for a block that is not finite. Both arrays are padded.
  void FindScales(int32_t* greatest, size_t count, float* scales) const {
    const Tag<int32_t> d;
    std::fill_n(greatest + count, kLanes, 0);
    const auto each = [&](const auto& rule) TW_INLINE_LAMBDA {
      for (size_t i = 0; i < count; i += kLanes)
        Store(rule(hn::Min(Load(greatest + i), hn::Set(d, kInfinityBits - 1))), scales + i);
    };
    const auto exponent = hn::Set(d, kInfinityBits);
    const auto least_power = hn::Set(d, std::bit_cast<int32_t>(0x1p-127F));
    if (quantization_.rule == Quantization::Rule::kFloor) {
      const auto shift = hn::Set(d, std::ilogb(top_) << 23);
      return each([&](auto bits) TW_INLINE_LAMBDA {
        return As<float>(hn::Max((bits & exponent) - shift, least_power));
      });
    }
    if (quantization_.rule == Quantization::Rule::kUp) {
      return each([&](auto bits) TW_INLINE_LAMBDA {
        const auto ratio = As<int32_t>(As<float>(bits) / top_);
        return As<float>(hn::IfThenElse(least_power < ratio,
                                        (ratio + hn::Set(d, 0x007FFFFF)) & exponent, least_power));
      });
    }
    const FloatFormat& format = FormatOf(quantization_.scale);
    const V least = Splat<V>(std::ldexp(1.0, format.least_exponent));
    each([&](auto bits) TW_INLINE_LAMBDA {
      return hn::Min(hn::Max(As<float>(bits) / top_ / quantization_.tensor_scale, least),
                     Splat<V>(format.greatest));
    });
    if (quantization_.scale != DType::kFloat32) RoundTo(quantization_.scale, scales, count);
  }

  static void RoundTo(DType small_float, float* values, size_t count) {
    HWY_ALIGN std::byte codes[kTileScalars * sizeof(uint16_t)];
    NarrowFloats(values, count, small_float, codes);
    WidenFloats(codes, count, small_float, values);
  }

 private:
  Quantization quantization_;
  Blocks blocks_;
  float top_;
};

class Scales final : public BlockSource {
 public:
  using BlockSource::BlockSource;

  size_t group_scalars() const override { return 1; }
  double Work(const Demand& demand) const override {
    return WorkWith({0, 0, demand.in_order}, demand.scalars);
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    Padded<int32_t> greatest;
    for (size_t i = 0, next = 0; i < tile.count; i = next) {
      for (next = i + 1; next < tile.count && tile.group(next) == tile.group(next - 1) + 1;) ++next;
      Survey(tile.group(i), next - i, tile.cancellation, greatest.values + i);
    }
    Padded<float> scales;
    FindScales(greatest.values, tile.count, scales.values);
    const DType dtype = quantization().scale;
    HWY_ALIGN std::byte codes[kTileGroups * sizeof(float)];
    WriteFloats(scales.values, tile.count, FloatRange::Finite(dtype), codes);
    std::memcpy(out, codes, tile.count * dtype.size());
    const uint64_t nan = NanBits(dtype).value_or(0);
    for (size_t i = 0; i < tile.count; ++i) {
      if (greatest.values[i] >= kInfinityBits)
        std::memcpy(out + i * dtype.size(), &nan, dtype.size());
    }
  }
};

// The quantised data, or the values that it stands for.
class Elements final : public BlockSource {
 public:
  Elements(const Quantization& quantization, const Shape& shape, SharedSource source)
      : BlockSource(quantization, shape, std::move(source)), surveyed_(blocks().count()) {}

  // A block is surveyed once; or for each of its rows, if a band of them is too many to remember.
  double Work(const Demand& demand) const override {
    const auto width = static_cast<double>(blocks().width());
    const bool forgets = blocks().across() > Memo::kMaxSlots;
    const double share = forgets ? width : width * static_cast<double>(blocks().height());
    const bool within_tiles = blocks().height() == 1 && blocks().width() <= kTileScalars / 4;
    // Of a block higher than a row, a run holds little, so it pays for a band's worth that it
    // crosses.
    const double crossed = blocks().height() == 1
                               ? demand.runs
                               : std::min(demand.runs + demand.scalars / width,
                                          demand.runs * static_cast<double>(blocks().across()));
    constexpr double kWorkPerPiece = 40;
    return demand.scalars * kWorkPerPiece / width +
           WorkWith(demand, crossed + (within_tiles ? 0 : demand.scalars / share));
  }

  uint64_t memory_bytes() const override {
    return StepSource::memory_bytes() + surveyed_.memory_bytes();
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    const size_t count = PaddedScalars(tile);
    Padded<float> x;
    before().Sample(tile, reinterpret_cast<std::byte*>(x.values));
    Pieces pieces;
    FindPieces(tile, x.values, pieces);

    const float tensor_scale = quantization().tensor_scale;
    Padded<float> factors;
    for (size_t i = 0; i < pieces.count; i += kLanes)
      Store((1 / tensor_scale) / Load(pieces.scales.values + i), factors.values + i);
    Multiply(pieces, factors.values, top(), 0, x.values);

    // Adding it leaves the nearest integer in the low bits.
    constexpr double kRounder = 0x1.8p23;
    const DType element = quantization().element;
    if (quantization().part == QuantizedPart::kData) {
      if (element.is_real_float()) return NarrowFloats(x.values, count, element, out);
      const auto mask = SplatBits<uint8_t>(ValueMask(element));
      for (size_t i = 0; i < count; i += kLanes)
        StoreLowBytes<uint8_t>(As<uint32_t>(Load(x.values + i) + kRounder) & mask, out, i);
      return;
    }
    if (element.is_real_float()) {
      RoundTo(element, x.values, count);
    } else {
      ChangeExactly(x.values, count,
                    [](V q) TW_INLINE_LAMBDA { return (q + kRounder) - kRounder; });
    }
    for (size_t i = 0; i < pieces.count; i += kLanes)
      Store(tensor_scale * Load(pieces.scales.values + i), factors.values + i);
    Multiply(pieces, factors.values, std::numeric_limits<float>::max(),
             std::numeric_limits<float>::quiet_NaN(), x.values);
    std::memcpy(out, x.values, count * sizeof(float));
  }

 private:
  // A tile's scalars, block by block.
  struct Pieces {
    size_t count = 0;
    uint16_t starts[kTileScalars];
    uint16_t lengths[kTileScalars];
    Padded<int32_t> greatest;
    Padded<float> scales;
  };

  HWY_FLATTEN void FindPieces(const Tile& tile, const float* x, Pieces& pieces) const {
    size_t count = 0;
    const auto add_run = [&](size_t at, uint64_t first, size_t length) HWY_ATTR {
      blocks().Cut(at, first, length, [&](const BlockPiece& piece) HWY_ATTR {
        pieces.starts[count] = static_cast<uint16_t>(piece.at);
        pieces.lengths[count] = static_cast<uint16_t>(piece.count);
        pieces.greatest.values[count++] = piece.whole ? GreatestMagnitude(x + piece.at, piece.count)
                                                      : SurveyOnce(piece.block, tile.cancellation);
      });
    };
    // A source that makes every scalar of the tile saves surveying the blocks that it holds.
    if (before().needs_masks()) {
      ForEachWantedRun(tile, add_run);
    } else {
      ForEachRun(tile, blocks().scalar_count(), add_run);
    }
    pieces.count = count;
    FindScales(pieces.greatest.values, count, pieces.scales.values);
  }

  // For a block of which the tile holds only part.
  HWY_NOINLINE int32_t SurveyOnce(uint64_t block, const Cancellation* cancellation) const {
    if (const auto known = surveyed_.Find(block)) return static_cast<int32_t>(known->front());
    int32_t greatest = 0;
    Survey(block, 1, cancellation, &greatest);
    if (!IsCancelled(cancellation)) surveyed_.Offer(block, {static_cast<double>(greatest)});
    return greatest;
  }

  // Each piece by its factor, within the limit. A block that is not finite becomes `otherwise`.
  static void Multiply(const Pieces& pieces, const float* factors, float limit, float otherwise,
                       float* x) {
    const V high = Splat<V>(limit), low = Splat<V>(-limit);
    for (size_t i = 0; i < pieces.count; ++i) {
      if (HWY_UNLIKELY(pieces.greatest.values[i] >= kInfinityBits)) {
        std::fill_n(x + pieces.starts[i], pieces.lengths[i], otherwise);
        continue;
      }
      const V factor = hn::Set(Tag<float>(), factors[i]);
      ChangeExactly(x + pieces.starts[i], pieces.lengths[i], [&](V value) TW_INLINE_LAMBDA {
        return hn::Min(hn::Max(value * factor, low), high);
      });
    }
  }

  Memo surveyed_;
};

SharedSource MakeQuantizer(const Quantization& quantization, const Shape& shape,
                           SharedSource& source) {
  if (quantization.part == QuantizedPart::kScales)
    return std::make_unique<Scales>(quantization, shape, std::move(source));
  return std::make_unique<Elements>(quantization, shape, std::move(source));
}

}  // namespace
}  // namespace tensorwell::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwell::internal {

HWY_EXPORT(MakeQuantizer);

SharedSource NewQuantizer(const Quantization& quantization, const Shape& shape,
                          SharedSource source) {
  return HWY_DYNAMIC_DISPATCH(MakeQuantizer)(quantization, shape, source);
}

}  // namespace tensorwell::internal
#endif
