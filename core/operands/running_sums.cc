#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensorwell/core/kernel/memo.h"
#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/operands/row_source.h"

namespace tensorwell::internal {
namespace {

// A long row's sums are remembered at marks, so that a read goes on from near where another ended.
// Each level of marks is 2^kLevelBits times as far apart as the one before, and keeps its last few.
constexpr int kFinestMarkBits = 6;
constexpr int kLevelBits = 5;
constexpr uint64_t kMarksSearched = 64;
constexpr uint64_t kMarksKept =
    509;  // A prime, so that threads on like chunks seldom share a slot.

// T is double, int64_t or uint64_t.
template <class T>
class Sums final : public TileSource {
 public:
  explicit Sums(Input input) : input_(std::move(input)), length_(input_.row_length()) {
    if (length_ <= kShortRow) return;
    for (int bits = kFinestMarkBits; bits < 64 && length_ >> bits > 0; bits += kLevelBits)
      marks_.emplace_back(std::min(kMarksKept, (input_.scalar_count() >> bits) + 1));
  }

  double Work(const Demand& demand) const override {
    const uint64_t row_count = input_.scalar_count() / std::max<uint64_t>(length_, 1);
    const double rows = RowsToMake(demand, length_, row_count, false);
    const double scalars = demand.scalars + rows * static_cast<double>(length_) +
                           demand.runs * std::min<double>(length_, kShortRow);
    return 5 * scalars + 200 * demand.runs +
           input_.source->Work({scalars, 2 * demand.runs, demand.in_order});
  }

  uint64_t memory_bytes() const override {
    uint64_t bytes = input_.source->memory_bytes();
    for (const Memo& level : marks_) bytes += level.memory_bytes() + 4 * sizeof(Memo);
    return bytes;
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    auto* results = reinterpret_cast<T*>(out);
    ZeroUnwanted(tile, sizeof(T), out);
    // Runs that are close together in one row need all that lies between them, so they share a
    // read.
    struct Run {
      uint16_t at;
      uint16_t offset;
      uint16_t count;
    };
    Run runs[kTileScalars];
    size_t run_count = 0;
    uint64_t start = 0;
    uint64_t end = 0;
    const auto flush = [&] {
      alignas(64) T sums[kTileScalars];
      const Sum before = SumBefore(start, tile.cancellation, sums);
      Accumulate(before, start, end - start, tile.cancellation,
                 run_count == 1 ? results + runs[0].at : sums);
      for (size_t i = 0; run_count > 1 && i < run_count; ++i)
        std::copy_n(sums + runs[i].offset, runs[i].count, results + runs[i].at);
      run_count = 0;
    };
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      const bool joins = first >= end && first + count - start <= kTileScalars &&
                         first / length_ == (end - 1) / length_;
      if (run_count > 0 && !joins) flush();
      if (run_count == 0) start = first;
      end = first + count;
      runs[run_count++] = {static_cast<uint16_t>(at), static_cast<uint16_t>(first - start),
                           static_cast<uint16_t>(count)};
    });
    if (run_count > 0) flush();
  }

 private:
  static constexpr bool kReal = std::is_same_v<T, double>;
  using Sum = std::conditional_t<kReal, double, absl::int128>;

  // Adding to -0 changes no value, not even a zero's sign.
  static Sum Nothing() { return static_cast<Sum>(-0.0); }

  static T Finish(Sum sum) {
    using Limits = std::numeric_limits<T>;
    if constexpr (kReal) {
      return std::isnan(sum) ? Limits::quiet_NaN() : sum;
    } else {
      return static_cast<T>(sum) == sum ? static_cast<T>(sum)
             : sum < 0                  ? Limits::min()
                                        : Limits::max();
    }
  }

  static Sum AddUp(Sum sum, std::span<T> values) {
    auto value = values.begin();
    if constexpr (!kReal) {
      // Nearly always, 64 bits are enough.
      if (auto narrow = static_cast<T>(sum); narrow == sum) {
        for (T next = 0; value != values.end() && !__builtin_add_overflow(narrow, *value, &next);
             ++value)
          *value = narrow = next;
        sum = narrow;
      }
    }
    for (; value != values.end(); ++value) *value = Finish(sum += *value);
    return sum;
  }

  // Of the scalars in its row before `scalar`.
  Sum SumBefore(uint64_t scalar, const Cancellation* cancellation, T* scratch) const {
    auto [from, sum] = NearestMark(scalar);
    while (from < scalar) {
      const size_t count = std::min<uint64_t>(scalar - from, kTileScalars - from % kTileScalars);
      sum = Accumulate(sum, from, count, cancellation, scratch);
      from += count;
    }
    return sum;
  }

  std::pair<uint64_t, Sum> NearestMark(uint64_t scalar) const {
    const uint64_t row_start = scalar - scalar % length_;
    int bits = kFinestMarkBits;
    for (const Memo& level : marks_) {
      for (uint64_t mark = scalar >> bits, searched = 0; searched < kMarksSearched;
           --mark, ++searched) {
        if (mark << bits <= row_start) break;
        if (const auto known = level.Find(mark)) return {mark << bits, Unpack(*known)};
      }
      bits += kLevelBits;
    }
    return {row_start, Nothing()};
  }

  // Writes the sums at scalars [first, first + count), given the one before, and returns the last.
  Sum Accumulate(Sum sum, uint64_t first, size_t count, const Cancellation* cancellation,
                 T* sums) const {
    input_.Read(first, count, cancellation, sums);
    const uint64_t end = first + count;
    const uint64_t last_mark = end >> kFinestMarkBits << kFinestMarkBits;
    for (uint64_t at = first, column = first % length_; at < end;) {
      uint64_t stop = std::min(end, at + (length_ - column));
      if (!marks_.empty()) {
        constexpr uint64_t kSecondLevel = uint64_t{1} << (kFinestMarkBits + kLevelBits);
        stop = std::min(
            {stop, at + (kSecondLevel - at % kSecondLevel), at < last_mark ? last_mark : end});
      }
      sum = AddUp(sum, std::span(sums + (at - first), stop - at));
      column += stop - at;
      at = stop;
      if (column == length_) {
        column = 0;
        sum = Nothing();
        continue;
      }
      int bits = kFinestMarkBits;
      for (size_t level = 0; level < marks_.size() && at >> bits << bits == at;
           ++level, bits += kLevelBits)
        marks_[level].Offer(at >> bits, Pack(sum));
    }
    return sum;
  }

  static Memo::Value Pack(Sum sum) {
    if constexpr (kReal) {
      return {sum};
    } else {
      return {std::bit_cast<double>(absl::Int128High64(sum)),
              std::bit_cast<double>(absl::Int128Low64(sum))};
    }
  }

  static Sum Unpack(const Memo::Value& value) {
    if constexpr (kReal) {
      return value[0];
    } else {
      return absl::MakeInt128(std::bit_cast<int64_t>(value[0]), std::bit_cast<uint64_t>(value[1]));
    }
  }

  Input input_;
  uint64_t length_;
  std::vector<Memo> marks_;  // Keyed by the scalar's index, over the level's spacing.
};

template <class T>
Input SumsIn(DType dtype, Input input) {
  Input result = Converted(std::move(input), dtype);
  result.source = std::make_shared<Sums<T>>(result);
  return result;
}

}  // namespace

Input RunningSums(Input input) {
  if (input.dtype.is_real_float()) return SumsIn<double>(DType::kFloat64, std::move(input));
  if (input.dtype.is_signed_integer()) return SumsIn<int64_t>(DType::kInt64, std::move(input));
  return SumsIn<uint64_t>(DType::kUint64, std::move(input));
}

}  // namespace tensorwell::internal
