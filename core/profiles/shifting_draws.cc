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

// Scalars are drawn a tile at a time. A checkpoint is where one tile's words start.
struct Checkpoint {
  uint64_t tile = 0;
  uint64_t position = 0;
};

// Evenly spaced checkpoints from an origin on, in bounded memory: when it is full, every other one
// goes.
class Checkpoints {
 public:
  static constexpr size_t kCapacity = size_t{1} << 16;

  explicit Checkpoints(Checkpoint origin) : origin_(origin.tile), positions_{origin.position} {}

  // Keeps the checkpoint if it is the next that is due.
  void Offer(Checkpoint checkpoint) {
    if (checkpoint.tile != origin_ + positions_.size() * spacing_) return;
    if (positions_.size() == kCapacity) {
      for (size_t i = 0; i < kCapacity / 2; ++i) positions_[i] = positions_[2 * i];
      positions_.resize(kCapacity / 2);
      spacing_ *= 2;
    }
    positions_.push_back(checkpoint.position);
  }

  // The last that is not after `tile`.
  std::optional<Checkpoint> Before(uint64_t tile) const {
    if (tile < origin_) return std::nullopt;
    const size_t i = std::min<uint64_t>((tile - origin_) / spacing_, positions_.size() - 1);
    return Checkpoint{origin_ + i * spacing_, positions_[i]};
  }

 private:
  uint64_t origin_;
  uint64_t spacing_ = 1;
  std::vector<uint64_t> positions_;
};

// To go back, it resumes from a checkpoint. Those of the whole tensor grow sparse, so it also
// checkpoints the stretch since the last of them that it resumed from. Reading backwards thus draws
// each tile about three times, up to 2^40 scalars.
class ShiftingCursor final : public SequenceSource::Cursor {
 public:
  explicit ShiftingCursor(const ShiftingRule& rule) : rule_(rule), words_(*rule.stream) {}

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

  // Of the whole tensor. Nothing if it was cancelled.
  std::optional<absl::uint128> CountWords(const Cancellation* cancellation) {
    const WordUsage& usage = rule_.usage;
    if (!usage.rejects || usage.scalar_count == 0) return usage.least_words();
    if (!Reach((usage.scalar_count - 1) / kTileScalars, cancellation)) return std::nullopt;
    return words_.words_taken();
  }

 private:
  // Leaves that tile in `tile_`.
  bool Reach(uint64_t tile, const Cancellation* cancellation) {
    if (drawn_ == tile) return true;
    if (tile != next_) Resume(tile);
    words_.set_cancellation(cancellation);
    while (next_ <= tile) {
      const absl::uint128 position = words_.position();
      const Checkpoint checkpoint{next_, static_cast<uint64_t>(position)};
      if (rule_.usage.rejects) {
        whole_.Offer(checkpoint);
        recent_.Offer(checkpoint);
      }
      const uint64_t rest = rule_.usage.scalar_count - next_ * kTileScalars;
      rule_.draw(words_, std::min<uint64_t>(kTileScalars, rest), tile_);
      if (IsCancelled(cancellation)) {
        drawn_.reset();
        words_.Seek(position);
        return false;
      }
      drawn_ = next_++;
    }
    return true;
  }

  // Moves to the nearest known place that is not after `tile`.
  void Resume(uint64_t tile) {
    if (!rule_.usage.rejects) {
      next_ = tile;
      return words_.Seek(absl::uint128(tile) * (kTileScalars / 8) * rule_.usage.least_bits);
    }
    Checkpoint checkpoint = *whole_.Before(tile);
    const std::optional<Checkpoint> recent = recent_.Before(tile);
    const bool is_recent = recent && recent->tile > checkpoint.tile;
    if (is_recent) checkpoint = *recent;
    if (next_ <= tile && next_ >= checkpoint.tile) return;
    if (!is_recent) recent_ = Checkpoints(checkpoint);
    next_ = checkpoint.tile;
    words_.Seek(checkpoint.position);
  }

  const ShiftingRule& rule_;
  WordReader words_;
  uint64_t next_ = 0;  // The tile whose words come next.
  Checkpoints whole_{Checkpoint()};
  Checkpoints recent_{Checkpoint()};
  std::optional<uint64_t> drawn_;
  alignas(64) std::byte tile_[kTileScalars * sizeof(uint64_t)];
};

class ShiftingSource final : public SequenceSource {
 public:
  explicit ShiftingSource(std::shared_ptr<const ShiftingRule> rule) : rule_(std::move(rule)) {}

  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<ShiftingCursor>(*rule_);
  }

  absl::uint128 Work(const Extent& extent) const override {
    constexpr double kWorkPerWord = 16;
    constexpr uint64_t kWorkPerRun = 32;
    const WordUsage& usage = rule_->usage;
    const auto scalar_work = static_cast<uint64_t>(std::max(usage.mean_words, 0.5) * kWorkPerWord);
    const auto scalar_words = static_cast<uint64_t>(usage.mean_words + 1);
    const absl::uint128 runs = extent.runs;
    if (!usage.rejects) {
      return (extent.scalars + runs * 2 * kTileScalars) * scalar_work +
             rule_->stream->SeekWork(runs, absl::uint128(extent.end) * 3 * scalar_words);
    }
    // A window that goes back does so by whole tiles, and passes again over what it has read.
    const absl::uint128 again = extent.rewinds == 0
                                    ? 0
                                    : absl::uint128(extent.end - extent.lowest) * 2 +
                                          absl::uint128(extent.rewinds) * 2 * kTileScalars;
    const absl::uint128 drawn =
        std::min<uint64_t>(RoundUp(extent.end, kTileScalars), usage.scalar_count) + again;
    return drawn * scalar_work + runs * kWorkPerRun +
           rule_->stream->SeekWork(extent.rewinds, again * scalar_words);
  }

  uint64_t cursor_bytes() const override {
    // Two lists of checkpoints, in vectors that may be half empty.
    const uint64_t checkpoints = std::min<uint64_t>(
        2 * (rule_->usage.scalar_count / kTileScalars + 1), Checkpoints::kCapacity);
    return sizeof(ShiftingCursor) + rule_->stream->memory_bytes() +
           2 * checkpoints * sizeof(uint64_t);
  }
  uint64_t memory_bytes() const override { return rule_->table_bytes; }

 private:
  std::shared_ptr<const ShiftingRule> rule_;
};

}  // namespace

void WordReader::Seek(absl::uint128 position) {
  end_ = position / 4;
  used_ = kBufferBytes;
  if (position % 4 == 0) return;
  Refill();
  used_ = static_cast<size_t>(position % 4);
}

void WordReader::Refill() {
  read_(end_, buffer_);
  end_ += kBufferWords;
  used_ = 0;
}

absl::uint128 WordUsage::most_words() const {
  if (!rejects || scalar_count == 0) return least_words();
  // About ten standard deviations or more, and room for the long tail of a small count.
  const double rejected = rejected_words();
  const double spread = mean_words + 2;
  return least_words() + absl::uint128(rejected + 10 * std::sqrt(rejected * spread) + 40 * spread);
}

Source MakeShiftingSource(ShiftingRule given) {
  const auto rule = std::make_shared<const ShiftingRule>(std::move(given));
  Source source = {.sequence = std::make_unique<ShiftingSource>(rule)};
  BoundEnd(*rule->stream, rule->usage, source);
  source.find_end = [rule](const Cancellation* cancellation) -> std::optional<Place> {
    const auto words = std::make_unique<ShiftingCursor>(*rule)->CountWords(cancellation);
    return words ? std::optional(rule->stream->After(*words)) : std::nullopt;
  };
  return source;
}

void BoundEnd(const WordStream& stream, const WordUsage& usage, Source& source) {
  source.next_counter = stream.CounterPast(usage.most_words());
  source.least_next_counter = stream.After(usage.least_words()).counter;
}

}  // namespace tensorwell::internal::profiles
