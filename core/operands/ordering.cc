#include "tensorwell/core/operands/ordering.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <type_traits>
#include <utility>
#include <vector>

#include "hwy/contrib/sort/vqsort.h"
#include "tensorwell/core/kernel/insertion.h"
#include "tensorwell/core/operands/row_source.h"

namespace tensorwell::internal {
namespace {

// The most keys that are sorted between two looks at the cancellation: a few milliseconds' worth.
constexpr size_t kKeysPerPoll = size_t{1} << 20;

template <class Key>
bool IsBelow(const Key& a, const Key& b) {
  if constexpr (std::is_integral_v<Key>) {
    return a < b;
  } else {
    return std::pair(a.hi, a.lo) < std::pair(b.hi, b.lo);
  }
}

// Moves the keys for which `goes_first` holds to the front, and returns how many there are.
template <class Key, class GoesFirst>
size_t Partition(Key* keys, size_t count, const Cancellation* cancellation,
                 const GoesFirst& goes_first) {
  size_t front = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i % kKeysPerPoll == 0) ThrowIfCancelled(cancellation);
    const Key key = std::exchange(keys[i], keys[front]);
    keys[front] = key;
    front += goes_first(key) ? 1 : 0;
  }
  return front;
}

// Ascending. Highway's sort cannot be stopped, so many keys are first cut into parts.
template <class Key>
void SortKeys(Key* keys, size_t count, const Cancellation* cancellation) {
  constexpr size_t kFewKeys = 8;
  // Highway sorts 128 bits only on a vector target, and aborts on any other.
  constexpr bool kHasVectorSort = std::is_integral_v<Key>;
  while (count > (kHasVectorSort ? kKeysPerPoll : kKeysPerPoll / 16)) {
    // No recipe can foresee this sample, so none can make the parts uneven. The order is the same.
    std::minstd_rand random(std::random_device{}());
    std::uniform_int_distribution<size_t> any(0, count - 1);
    Key sample[63];
    for (Key& key : sample) key = keys[any(random)];
    SortKeys(sample, std::size(sample), cancellation);
    const Key pivot = sample[std::size(sample) / 2];
    const size_t below =
        Partition(keys, count, cancellation, [&](const Key& key) { return IsBelow(key, pivot); });
    SortKeys(keys, below, cancellation);
    const size_t done = below > 0 ? below
                                  : Partition(keys, count, cancellation,
                                              [&](const Key& key) { return !IsBelow(pivot, key); });
    keys += done;
    count -= done;
  }
  if (!kHasVectorSort || count <= kFewKeys) {
    std::sort(keys, keys + count, [](const Key& a, const Key& b) { return IsBelow(a, b); });
  } else if constexpr (kHasVectorSort) {
    thread_local const hwy::Sorter kSorter;
    kSorter(keys, count, hwy::SortAscending());
  }
  if (count > kTileScalars) ThrowIfCancelled(cancellation);
}

// Turns the bits of int32, float32 or a 64-bit dtype into unsigned keys in the same order, and
// back.
template <class Key>
class Keys {
 public:
  explicit Keys(DType dtype)
      : real_(dtype.is_real_float()), bias_(dtype == DType::kUint64 ? 0 : kSign) {}

  // Every NaN becomes the usual one. The bits of `flip` are then turned over.
  void Encode(Key* keys, size_t count, Key flip) const {
    if (!real_) return Flip(keys, count, bias_ ^ flip);
    for (Key& key : std::span(keys, count)) {
      const Key bits =
          static_cast<Signed>(key & ~kSign) > static_cast<Signed>(kInfinity) ? kNan : key;
      key = bits ^ (Spread(bits) | kSign) ^ flip;
    }
  }

  void Decode(Key* keys, size_t count, Key flip) const {
    if (!real_) return Flip(keys, count, bias_ ^ flip);
    for (Key& key : std::span(keys, count)) key = key ^ flip ^ (Spread(~(key ^ flip)) | kSign);
  }

  // The key of +0 is one more. No key of an integer dtype needs such care.
  bool IsNegativeZero(Key key) const { return real_ && key == kSign - 1; }

 private:
  using Signed = std::make_signed_t<Key>;
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
  static constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  static constexpr Key kInfinity = std::bit_cast<Key>(std::numeric_limits<Float>::infinity());
  static constexpr Key kNan = std::bit_cast<Key>(std::numeric_limits<Float>::quiet_NaN());

  static Key Spread(Key bits) {
    return static_cast<Key>(static_cast<Signed>(bits) >> (8 * sizeof(Key) - 1));
  }
  static void Flip(Key* keys, size_t count, Key bits) {
    for (Key& key : std::span(keys, count)) key ^= bits;
  }

  bool real_;
  Key bias_;
};

// A dtype that Keys takes, and that holds every value of `dtype`.
DType SortingType(DType dtype, bool wide) {
  wide = wide || dtype.size() == 8;
  if (dtype.is_real_float()) return wide ? DType::kFloat64 : DType::kFloat32;
  if (dtype == DType::kUint64) return dtype;
  return wide || dtype == DType::kUint32 ? DType::kInt64 : DType::kInt32;
}

// Per key, for sorting this many.
double SortingWork(uint64_t count, size_t key_bytes) {
  return static_cast<double>(key_bytes) * (2 + 0.4 * static_cast<double>(std::bit_width(count)));
}

template <class Key>
Input Sorted(const Input& input, bool descending) {
  const uint64_t length = input.row_length();
  return MadeByRows(
      {.dtype = input.dtype,
       .shape = input.shape,
       .reads = input.source,
       .reads_per_row = length,
       .work_per_row = 60 + static_cast<double>(length) * SortingWork(length, sizeof(Key)),
       .make = [=](uint64_t first, size_t count, const Cancellation* cancellation, std::byte* out) {
         const Keys<Key> coder(input.dtype);
         // AVX2 compares only signed lanes, so the order is moved to theirs.
         const Key flip = (descending ? ~Key{0} : 0) ^ (Key{1} << (8 * sizeof(Key) - 1));
         auto* keys = reinterpret_cast<Key*>(out);
         const auto each_part = [&](const auto& visit) {
           for (size_t done = 0; done < count * length; done += 16 * kTileScalars)
             visit(done, std::min<uint64_t>(count * length - done, 16 * kTileScalars));
         };
         each_part([&](size_t at, size_t size) {
           input.Read(first * length + at, size, cancellation, keys + at);
           coder.Encode(keys + at, size, flip);
         });
         for (size_t row = 0; row < count; ++row)
           SortKeys(reinterpret_cast<std::make_signed_t<Key>*>(keys) + row * length, length,
                    cancellation);
         each_part([&](size_t at, size_t size) {
           ThrowIfCancelled(cancellation);
           coder.Decode(keys + at, size, flip);
         });
       }});
}

// Finds the greatest of one row after another. A candidate is a key and its place, in one number
// that is least for the one that comes first.
template <class Key>
class Selection {
 public:
  using Candidate = std::conditional_t<sizeof(Key) == 4, uint64_t, hwy::uint128_t>;

  static uint64_t Capacity(uint64_t length, uint64_t wanted) {
    return std::min(length, std::max<uint64_t>(2 * wanted, 64));
  }

  Selection(const Input& input, uint64_t wanted, bool indices, const Cancellation* cancellation)
      : input_(input),
        coder_(input.dtype),
        wanted_(wanted),
        indices_(indices),
        cancellation_(cancellation),
        capacity_(Capacity(input.row_length(), wanted)),
        candidates_(std::make_unique_for_overwrite<Candidate[]>(capacity_)) {}

  void Write(uint64_t first_row, size_t rows, std::byte* out) {
    const uint64_t length = input_.row_length();
    const uint64_t end = (first_row + rows) * length;
    alignas(64) Key keys[kTileScalars];
    for (uint64_t first = first_row * length; first < end;) {
      const size_t count = std::min<uint64_t>(end - first, kTileScalars - first % kGroupScalars);
      input_.Read(first, count, cancellation_, keys);
      coder_.Encode(keys, count, 0);
      CutIntoRows(0, first, count, length, [&](const RowPiece& piece) {
        Consider(keys + piece.at, piece.count, piece.column);
        if (piece.column + piece.count == length) out = Emit(out);
      });
      first += count;
    }
  }

 private:
  struct Parts {
    Key key;    // With both zeros as +0.
    Key place;  // Twice the index, plus 1 for -0.
  };

  static Candidate Join(Parts parts) {
    if constexpr (sizeof(Key) == 4) {
      return uint64_t{static_cast<Key>(~parts.key)} << 32 | parts.place;
    } else {
      return {.lo = parts.place, .hi = ~parts.key};
    }
  }

  static Parts Split(Candidate candidate) {
    if constexpr (sizeof(Key) == 4) {
      return {static_cast<Key>(~candidate >> 32), static_cast<Key>(candidate)};
    } else {
      return {~candidate.hi, candidate.lo};
    }
  }

  void Consider(const Key* keys, size_t count, uint64_t column) {
    constexpr size_t kStride = 16;
    for (size_t from = 0; from < count; from += kStride) {
      const size_t to = std::min(count, from + kStride);
      // Late in a long row, nearly all are too small.
      Key passes = bar_ ? 0 : 1;
      for (size_t i = from; bar_ && i < to; ++i) passes |= keys[i] > *bar_ ? 1 : 0;
      for (size_t i = from; passes != 0 && i < to; ++i) {
        if (bar_ && keys[i] <= *bar_) continue;
        if (count_ == capacity_) {
          SortKeys(candidates_.get(), count_, cancellation_);
          count_ = wanted_;
          bar_ = Split(candidates_[wanted_ - 1]).key;
        }
        const Key zero = coder_.IsNegativeZero(keys[i]) ? 1 : 0;
        candidates_[count_++] = Join({keys[i] + zero, static_cast<Key>(2 * (column + i) + zero)});
      }
    }
  }

  std::byte* Emit(std::byte* out) {
    SortKeys(candidates_.get(), std::exchange(count_, 0), cancellation_);
    bar_.reset();
    for (size_t i = 0; i < wanted_; ++i) {
      const auto [key, place] = Split(candidates_[i]);
      if (indices_) {
        reinterpret_cast<uint64_t*>(out)[i] = place / 2;
      } else {
        reinterpret_cast<Key*>(out)[i] = key - place % 2;
      }
    }
    if (!indices_) coder_.Decode(reinterpret_cast<Key*>(out), wanted_, 0);
    return out + wanted_ * (indices_ ? sizeof(uint64_t) : sizeof(Key));
  }

  const Input& input_;
  const Keys<Key> coder_;
  const size_t wanted_;
  const bool indices_;
  const Cancellation* const cancellation_;
  const size_t capacity_;
  const std::unique_ptr<Candidate[]> candidates_;
  size_t count_ = 0;
  std::optional<Key> bar_;  // A later key must be above it.
};

// The same for many short rows of 32 bits, a few of each.
constexpr uint64_t kLongestTogether = 1024;

void WriteGreatestTogether(const Input& input, size_t wanted, bool indices, uint64_t first_row,
                           size_t rows, const Cancellation* cancellation, std::byte* out) {
  constexpr uint32_t kSign = 1U << 31;
  const size_t length = input.row_length();
  const Keys<uint32_t> coder(input.dtype);
  std::vector<uint32_t> keys(kRowsTogether * length);
  std::vector<int32_t> ranks(keys.size());  // The same, signed, and with both zeros as +0.
  for (size_t done = 0; done < rows; done += kRowsTogether) {
    const size_t count = std::min(rows - done, kRowsTogether);
    input.Read((first_row + done) * length, count * length, cancellation, keys.data());
    coder.Encode(keys.data(), count * length, 0);
    std::ranges::transform(keys, ranks.begin(), [coder](uint32_t key) {
      return static_cast<int32_t>((key + (coder.IsNegativeZero(key) ? 1 : 0)) ^ kSign);
    });
    int32_t places[kMostInserted * kRowsTogether];
    FindGreatestTogether(ranks.data(), length, wanted, places);
    for (size_t row = 0, at = done * wanted; row < count; ++row) {
      for (size_t i = 0; i < wanted; ++i, ++at) {
        const auto place = static_cast<size_t>(places[i * kRowsTogether + row]);
        if (indices) {
          reinterpret_cast<uint64_t*>(out)[at] = place;
        } else {
          reinterpret_cast<uint32_t*>(out)[at] = keys[row * length + place];
        }
      }
    }
  }
  if (!indices) coder.Decode(reinterpret_cast<uint32_t*>(out), rows * wanted, 0);
}

template <class Key>
Input Greatest(const Input& input, uint64_t wanted, bool indices) {
  using Candidate = typename Selection<Key>::Candidate;
  const uint64_t length = input.row_length();
  const uint64_t capacity = Selection<Key>::Capacity(length, wanted);
  const bool together = sizeof(Key) == 4 && wanted <= kMostInserted && length <= kLongestTogether;
  Shape shape = input.shape;
  shape.back() = static_cast<int64_t>(wanted);
  return MadeByRows(
      {.dtype = indices ? DType::kInt64 : input.dtype,
       .shape = std::move(shape),
       .reads = input.source,
       .reads_per_row = length,
       // In an ascending row, every key is a candidate.
       .work_per_row = 60 + static_cast<double>(length) * SortingWork(capacity, sizeof(Candidate)),
       .scratch_per_row = absl::uint128(capacity) * sizeof(Candidate) +
                          (together ? 2 * kRowsTogether * length * sizeof(Key) : 0),
       .make = [=](uint64_t first, size_t count, const Cancellation* cancellation, std::byte* out) {
         if (together && count >= kRowsTogether / 4)
           return WriteGreatestTogether(input, wanted, indices, first, count, cancellation, out);
         Selection<Key>(input, wanted, indices, cancellation).Write(first, count, out);
       }});
}

}  // namespace

Input SortedRows(Input input, bool descending) {
  const DType dtype = SortingType(input.dtype, false);
  input = Converted(std::move(input), dtype);
  return dtype.size() == 4 ? Sorted<uint32_t>(input, descending)
                           : Sorted<uint64_t>(input, descending);
}

Input GreatestOfRows(Input input, uint64_t count, bool indices) {
  const DType dtype = SortingType(input.dtype, input.row_length() > INT32_MAX);
  input = Converted(std::move(input), dtype);
  return dtype.size() == 4 ? Greatest<uint32_t>(input, count, indices)
                           : Greatest<uint64_t>(input, count, indices);
}

void SortIntegers(uint64_t* keys, size_t count, const Cancellation* cancellation) {
  SortKeys(keys, count, cancellation);
}

}  // namespace tensorwell::internal
