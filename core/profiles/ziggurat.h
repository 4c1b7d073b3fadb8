#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"
#include "tensorwell/core/profiles/numpy.h"
#include "tensorwell/core/profiles/shifting_draws.h"
#include "tensorwell/core/status.h"

// Marsaglia and Tsang's ziggurat, as far as NumPy's normals and exponentials share it. A try picks
// a layer, and a size that says how far along the layer its point lies.
namespace tensorwell::internal::profiles::numpy {

inline constexpr size_t kZigguratLayers = 256;

template <class W>
class ZigguratLayers {
 public:
  using Word = std::conditional_t<sizeof(W) == 8, uint64_t, uint32_t>;

  // Sizes are below `sizes`. `density` is 1 at 0, and `narrow` takes a table's entry to W.
  template <class Density, class Narrow>
  ZigguratLayers(std::span<const double, kZigguratLayers> edges, double sizes, Density density,
                 Narrow narrow) {
    for (size_t i = 0; i < kZigguratLayers; ++i) {
      const double above = i == 1 ? 0 : edges[(i + kZigguratLayers - 1) % kZigguratLayers];
      steps_[i] = narrow(edges[i] / sizes);
      inside_[i] = static_cast<Word>(std::round(above / edges[i] * sizes));
      heights_[i] = i == 0 ? 1 : narrow(density(edges[i]));
    }
  }

  W Along(size_t layer, Word size) const {
    return static_cast<W>(static_cast<std::make_signed_t<Word>>(size)) * steps_[layer];
  }

  // Whether the point lies under the curve at any height.
  bool IsInside(size_t layer, Word size) const { return size < inside_[layer]; }

  W height(size_t layer) const { return heights_[layer]; }

  // Draws a height within a layer other than the base, which is layer 0.
  W DrawHeight(size_t layer, WordReader& words) const {
    return (heights_[layer - 1] - heights_[layer]) * Unit(words.Next<Word>()) + heights_[layer];
  }

 private:
  std::array<W, kZigguratLayers> steps_;
  std::array<Word, kZigguratLayers> inside_;
  std::array<W, kZigguratLayers> heights_;
};

// A Ziggurat<W> draws one value from a WordReader, with Ziggurat<W>::kMeanPieces pieces of W's
// width on average, or fewer. Its TryInside does the same with one piece, if that is enough.
// `finish(values, count)` then changes a tile of them in place.
template <template <class> class Ziggurat, class W, class Finish>
absl::StatusOr<Source> FromZiggurat(ProfileContext& context, Finish finish) {
  TW_ASSIGN_OR_RETURN(auto stream,
                      OpenWords(context, sizeof(W) == 8 ? OutputUse::kWhole : OutputUse::kHalves));
  static const Ziggurat<W> kZiggurat;
  const auto draw = [finish](WordReader& words, size_t count, std::byte* out) {
    alignas(64) W z[kTileScalars];
    using Word = typename ZigguratLayers<W>::Word;
    for (size_t i = 0; i < count;) {
      i += words.TakeWhile<Word>(count - i, [next = z + i](Word word, size_t taken) {
        return kZiggurat.TryInside(word, next[taken]);
      });
      if (i < count) z[i++] = kZiggurat(words);
    }
    finish(z, count);
    std::memcpy(out, z, count * sizeof(W));
  };
  return MakeShiftingSource({.stream = std::move(stream),
                             .usage = {.scalar_count = context.count,
                                       .least_bits = 8 * sizeof(W),
                                       .mean_words = Ziggurat<W>::kMeanPieces * kWordsIn<W>},
                             .scalar_bytes = sizeof(W),
                             .draw = draw});
}

}  // namespace tensorwell::internal::profiles::numpy
