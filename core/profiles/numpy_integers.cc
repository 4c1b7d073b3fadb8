// NumPy's bounded integers, and its shuffle.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>

#include "tensorwell/core/profiles/numpy.h"
#include "tensorwell/core/profiles/shifting_draws.h"
#include "tensorwell/core/profiles/whole_shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles::numpy {
namespace {

// All ones, up to the highest of x's.
template <class Piece>
Piece MaskFor(Piece x) {
  return std::numeric_limits<Piece>::max() >> std::countl_zero(x);
}

// Each try is one Piece. `attempt(piece, value)` says whether to keep the value that it sets, which
// it does for `passing` of the pieces, as a share.
template <class Piece, class Attempt>
absl::StatusOr<Source> FromTries(ProfileContext& context, const IndexWriter& write, double passing,
                                 bool rejects, Attempt attempt) {
  TW_ASSIGN_OR_RETURN(
      auto stream, OpenWords(context, sizeof(Piece) == 8 ? OutputUse::kWhole : OutputUse::kHalves));
  const auto draw = [=](WordReader& words, size_t count, std::byte* out) {
    alignas(64) uint64_t x[kTileScalars] = {};
    words.Sift<Piece>(count, [&](Piece piece, size_t i) { return attempt(piece, x[i]); });
    write(x, count, out);
  };
  return MakeShiftingSource({.stream = std::move(stream),
                             .usage = {.scalar_count = context.count,
                                       .least_bits = 8 * sizeof(Piece),
                                       .mean_words = sizeof(Piece) / (4 * passing),
                                       .rejects = rejects},
                             .scalar_bytes = write.bytes,
                             .table_bytes = write.table_bytes(),
                             .draw = draw});
}

template <class Piece>
absl::StatusOr<Source> Bounded(ProfileContext& context, uint64_t span, const IndexWriter& write) {
  constexpr int kBits = std::numeric_limits<Piece>::digits;
  const auto greatest = static_cast<Piece>(span - 1);
  const Piece mask = MaskFor(greatest);
  const bool legacy = IsLegacy(context);
  if (legacy || greatest == std::numeric_limits<Piece>::max()) {
    const double passing = (static_cast<double>(greatest) + 1) / (static_cast<double>(mask) + 1);
    // MT19937's first word is the high half.
    const int turn = legacy && kBits == 64 ? 32 : 0;
    return FromTries<Piece>(context, write, passing, greatest != mask,
                            [=](Piece piece, uint64_t& value) {
                              value = std::rotl(piece, turn) & mask;
                              return value <= greatest;
                            });
  }
  // Lemire's method: the high half of a product, unless the low half is among a few.
  using Product = std::conditional_t<kBits == 64, absl::uint128, uint64_t>;
  const auto few = static_cast<Piece>((std::numeric_limits<Piece>::max() - greatest) % span);
  return FromTries<Piece>(context, write, 1 - std::ldexp(static_cast<double>(few), -kBits),
                          few != 0, [=](Piece piece, uint64_t& value) {
                            const Product product = Product{piece} * span;
                            value = static_cast<uint64_t>(product >> kBits);
                            return static_cast<Piece>(product) >= few;
                          });
}

// A bool takes one bit, and a range of one value none.
absl::StatusOr<Source> FromBits(ProfileContext& context, uint64_t span, const IndexWriter& write) {
  TW_ASSIGN_OR_RETURN(auto stream, OpenWords(context, OutputUse::kHalves));
  const uint64_t bits = span - 1;
  const auto draw = [=](WordReader& words, size_t count, std::byte* out) {
    alignas(64) uint32_t x[kTileScalars] = {};
    for (size_t i = 0; i < count * bits; i += 32) {
      const uint32_t word = words.Next();
      for (size_t j = 0; j < 32; ++j) x[i + j] = word >> j & 1;
    }
    write(x, count, out);
  };
  return MakeShiftingSource({.stream = std::move(stream),
                             .usage = {.scalar_count = context.count,
                                       .least_bits = bits,
                                       .mean_words = static_cast<double>(bits) / 32,
                                       .rejects = false},
                             .scalar_bytes = write.bytes,
                             .table_bytes = write.table_bytes(),
                             .draw = draw});
}

// Position i, from `last` down to 1, is swapped with a pick from 0 to i. Calls `visit(i, picks)`
// for each batch of them, and returns the words that they took, or nothing if it was cancelled.
template <class Visit>
std::optional<absl::uint128> DrawPicks(const WordStream& stream, uint32_t last,
                                       const Cancellation* cancellation, const Visit& visit) {
  WordReader words(stream);
  const bool finished = ForEachBatch(last, cancellation, [&](size_t done, size_t count) {
    uint32_t picks[kTileScalars];
    const auto top = static_cast<uint32_t>(last - done);
    for (size_t from = 0; from < count;) {
      // The mask holds for a stretch, which keeps it out of the chain from one try to the next.
      const auto start = static_cast<uint32_t>(top - from);
      const uint32_t mask = MaskFor(start);
      const size_t stretch = std::min<size_t>(count - from, start - mask / 2);
      words.Sift<uint32_t>(stretch, [&](uint32_t word, size_t i) {
        picks[from + i] = word & mask;
        return (word & mask) + i <= start;
      });
      from += stretch;
    }
    visit(top, std::span<const uint32_t>(picks, count));
  });
  return finished ? std::optional(words.words_taken()) : std::nullopt;
}

}  // namespace

absl::StatusOr<Source> EvenIndices(ProfileContext& context, uint64_t span,
                                   const IndexWriter& write) {
  if (span == 1) return FromBits(context, span, write);
  return span - 1 <= UINT32_MAX ? Bounded<uint32_t>(context, span, write)
                                : Bounded<uint64_t>(context, span, write);
}

absl::StatusOr<Source> Integers(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const IntegerRange range, ReadIntegerRange(context));
  const uint64_t span = range.span();
  const IndexWriter write = {.bytes = context.dtype.size(), .offset = range.offset()};
  if (span == 1 || context.dtype == DType::kBool) return FromBits(context, span, write);
  if (write.bytes == 1) return Bounded<uint8_t>(context, span, write);
  if (write.bytes == 2) return Bounded<uint16_t>(context, span, write);
  return EvenIndices(context, span, write);
}

absl::StatusOr<Source> Permutation(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const auto stream, OpenWords(context, OutputUse::kHalves));
  const auto last = static_cast<uint32_t>(std::max<uint64_t>(context.count, 1) - 1);
  const auto shuffle = [=](std::span<uint32_t> order, const Cancellation* cancellation) {
    const auto swap = [order](uint32_t top, std::span<const uint32_t> picks) {
      SwapBatch(order, picks.size(),
                [&](size_t i) { return std::pair<size_t, size_t>(top - i, picks[i]); });
    };
    return DrawPicks(*stream, last, cancellation, swap).has_value();
  };
  TW_ASSIGN_OR_RETURN(Source source,
                      CompilePermutation(context, {.work_per_element = 60,
                                                   .start_work = stream->SeekWork(0, 0),
                                                   .shuffle = shuffle}));
  // At least half of the tries pass.
  BoundEnd(*stream, {.scalar_count = last, .mean_words = 2}, source);
  source.find_end = [=](const Cancellation* cancellation) -> std::optional<Place> {
    const auto words = DrawPicks(*stream, last, cancellation, [](auto, auto) {});
    return words ? std::optional(stream->After(*words)) : std::nullopt;
  };
  return source;
}

}  // namespace tensorwell::internal::profiles::numpy
