#include "tensorwell/core/profiles/shifting_draws.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace tensorwell::internal::profiles {
namespace {

// Scalars are drawn a tile at a time. A mark is where one tile's words start.
struct Mark {
  uint64_t tile = 0;
  uint64_t position = 0;
};

// Evenly spaced marks from an origin on, in bounded memory: when it is full, every other one goes.
class Marks {
 public:
  static constexpr size_t kCapacity = size_t{1} << 16;

  explicit Marks(Mark origin) : origin_(origin.tile), positions_{origin.position} {}

  // Keeps the mark if it is the next that is due.
  void Offer(Mark mark) {
    if (mark.tile != origin_ + positions_.size() * spacing_) return;
    if (positions_.size() == kCapacity) {
      for (size_t i = 0; i < kCapacity / 2; ++i) positions_[i] = positions_[2 * i];
      positions_.resize(kCapacity / 2);
      spacing_ *= 2;
    }
    positions_.push_back(mark.position);
  }

  // The last that is not after `tile`.
  std::optional<Mark> Before(uint64_t tile) const {
    if (tile < origin_) return std::nullopt;
    const size_t i = std::min<uint64_t>((tile - origin_) / spacing_, positions_.size() - 1);
    return Mark{origin_ + i * spacing_, positions_[i]};
  }

 private:
  uint64_t origin_;
  uint64_t spacing_ = 1;
  std::vector<uint64_t> positions_;
};

// To go back, it resumes from a mark. Those of the whole tensor grow sparse, so it also marks the
// stretch since the last of them that it resumed from. Reading backwards thus draws each tile about
// three times, up to 2^40 scalars.
class ShiftingCursor final : public SequenceSource::Cursor {
 public:
  explicit ShiftingCursor(const ShiftingRule& rule) : rule_(rule), words_(rule.seed, rule.offset) {}

  bool Read(uint64_t first, size_t count, std::byte* out,
            const Cancellation* cancellation) override {
    while (count > 0) {
      if (!Reach(first / kTileScalars, cancellation)) return false;
      const size_t skipped = first % kTileScalars;
      const size_t taken = std::min(count, kTileScalars - skipped);
      std::memcpy(out, tile_ + skipped * rule_.scalar_bytes, taken * rule_.scalar_bytes);
      first += taken;
      count -= taken;
      out += taken * rule_.scalar_bytes;
    }
    return true;
  }

 private:
  // Leaves that tile in `tile_`.
  bool Reach(uint64_t tile, const Cancellation* cancellation) {
    if (drawn_ == tile) return true;
    if (tile != next_) Resume(tile);
    while (next_ <= tile) {
      if (IsCancelled(cancellation)) return false;
      const Mark mark{next_, words_.position()};
      whole_.Offer(mark);
      recent_.Offer(mark);
      rule_.draw(words_,
                 std::min<uint64_t>(kTileScalars, rule_.scalar_count - next_ * kTileScalars),
                 tile_);
      drawn_ = next_++;
    }
    return true;
  }

  // Moves to the nearest known place that is not after `tile`.
  void Resume(uint64_t tile) {
    Mark mark = *whole_.Before(tile);
    const std::optional<Mark> recent = recent_.Before(tile);
    const bool is_recent = recent && recent->tile > mark.tile;
    if (is_recent) mark = *recent;
    if (next_ <= tile && next_ >= mark.tile) return;
    if (!is_recent) recent_ = Marks(mark);
    next_ = mark.tile;
    words_.Seek(mark.position);
  }

  const ShiftingRule& rule_;
  WordReader words_;
  uint64_t next_ = 0;  // The tile whose words come next.
  Marks whole_{Mark()};
  Marks recent_{Mark()};
  std::optional<uint64_t> drawn_;
  alignas(64) std::byte tile_[kTileScalars * sizeof(uint64_t)];
};

class ShiftingSource final : public SequenceSource {
 public:
  explicit ShiftingSource(ShiftingRule rule) : rule_(std::move(rule)) {}

  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<ShiftingCursor>(rule_);
  }

  absl::uint128 Work(const Extent& extent) const override {
    constexpr double kWorkPerWord = 16;
    constexpr uint64_t kWorkPerRun = 32;
    // A window that goes back does so by whole tiles, and passes again over what it has read.
    const absl::uint128 again = extent.rewinds == 0
                                    ? 0
                                    : absl::uint128(extent.end - extent.lowest) * 2 +
                                          absl::uint128(extent.rewinds) * 2 * kTileScalars;
    const absl::uint128 drawn =
        std::min<uint64_t>(RoundUp(extent.end, kTileScalars), rule_.scalar_count) + again;
    return drawn * static_cast<uint64_t>(rule_.mean_words * kWorkPerWord) +
           absl::uint128(extent.runs) * kWorkPerRun + Seekable<Mt19937>::SeekWork(1, rule_.offset) +
           Seekable<Mt19937>::SeekWork(extent.rewinds,
                                       again * static_cast<uint64_t>(rule_.mean_words + 1));
  }

  uint64_t memory_bytes() const override {
    // Two lists of marks, in vectors that may be half empty.
    const uint64_t marks =
        std::min<uint64_t>(2 * (rule_.scalar_count / kTileScalars + 1), Marks::kCapacity);
    return sizeof(ShiftingCursor) + Seekable<Mt19937>::kMemoryBytes + 2 * marks * sizeof(uint64_t);
  }

 private:
  ShiftingRule rule_;
};

absl::uint128 CountWords(const ShiftingRule& rule) {
  const auto count = static_cast<double>(rule.scalar_count);
  if (count * rule.mean_words <= kMaxCountedWords) {
    WordReader words(rule.seed, rule.offset);
    alignas(64) std::byte tile[kTileScalars * sizeof(uint64_t)];
    for (uint64_t done = 0; done < rule.scalar_count; done += kTileScalars) {
      rule.draw(words, std::min<uint64_t>(kTileScalars, rule.scalar_count - done), tile);
    }
    return words.position();
  }
  const absl::uint128 least = absl::uint128(rule.scalar_count) * rule.least_words;
  const double rejected = count * (rule.mean_words - static_cast<double>(rule.least_words));
  if (rejected < 0.5) return least;
  // Ten standard deviations or more, and room for the long tail of a small count.
  const double spread = rule.mean_words + 2;
  return least + absl::uint128(rejected + 10 * std::sqrt(rejected * spread) + 40 * spread);
}

}  // namespace

void WordReader::Seek(uint64_t position) {
  end_ = position;
  used_ = kBufferWords;
}

void WordReader::Refill() {
  engine_.Seek(absl::uint128(offset_) + end_);
  engine_.Generate(buffer_);
  end_ += kBufferWords;
  used_ = 0;
}

Source MakeShiftingSource(ShiftingRule rule) {
  const absl::uint128 next_counter = rule.offset + CountWords(rule);
  return {.sequence = std::make_unique<ShiftingSource>(std::move(rule)),
          .next_counter = next_counter};
}

}  // namespace tensorwell::internal::profiles
