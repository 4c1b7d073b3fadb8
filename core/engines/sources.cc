#include "tensorwell/core/engines/sources.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "tensorwell/core/engines/jump.h"
#include "tensorwell/core/engines/mt19937.h"
#include "tensorwell/core/engines/xoroshiro.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

class RuleTiles final : public Elementwise {
 public:
  explicit RuleTiles(TileRule rule)
      : Elementwise(rule.work_per_scalar, rule.work_per_run), rule_(std::move(rule)) {}

  size_t group_scalars() const override { return rule_.group_scalars; }
  bool needs_masks() const override { return false; }
  void Sample(const Tile& tile, std::byte* out) const override { rule_.sample(tile, out); }
  uint64_t memory_bytes() const override { return rule_.table_bytes; }

 private:
  TileRule rule_;
};

// Scalars are made in multiples of this many.
constexpr size_t kBatchMultiple = 32;

template <class Engine>
class GroupCursor final : public SequenceSource::Cursor {
 public:
  explicit GroupCursor(const GroupRule<Engine>& rule) : rule_(rule) {}

  bool Read(uint64_t first, size_t count, std::byte* out,
            const Cancellation* cancellation) override {
    while (count > 0) {
      if (IsCancelled(cancellation)) return false;
      const size_t done = ReadSome(first, count, out);
      first += done;
      count -= done;
      out += done * rule_.scalar_bytes;
    }
    return true;
  }

 private:
  // Returns how many scalars it wrote, which is at least one.
  size_t ReadSome(uint64_t first, size_t count, std::byte* out) {
    if (first < kept_first_ || first >= kept_end_) {
      const bool restarted = rule_.restart && first >= rule_.restart->first_scalar;
      const uint64_t origin = restarted ? rule_.restart->first_scalar : 0;
      const uint64_t end =
          rule_.restart && !restarted ? rule_.restart->first_scalar : rule_.scalar_count;
      const uint64_t group = (first - origin) / rule_.group_scalars;
      const uint64_t start = origin + group * rule_.group_scalars;
      const uint64_t wanted = std::min(first + count, end) - start;
      const size_t batch = RoundUp(std::min<uint64_t>(wanted, kTileScalars), kBatchMultiple);

      if (!engine_) engine_.emplace(rule_.seed);
      engine_->Seek((restarted ? rule_.restart->position : rule_.position) +
                    absl::uint128(group) * rule_.group_words);
      engine_->Generate({words_, batch / rule_.group_scalars * rule_.group_words});
      if (start == first && batch <= wanted) {
        ConvertBatch(start, batch, out);
        return batch;
      }
      ConvertBatch(start, batch, kept_);
      kept_first_ = start;
      kept_end_ = std::min(start + batch, end);
    }
    const size_t taken = std::min<uint64_t>(count, kept_end_ - first);
    std::memcpy(out, kept_ + (first - kept_first_) * rule_.scalar_bytes,
                taken * rule_.scalar_bytes);
    return taken;
  }

  void ConvertBatch(uint64_t first, size_t count, std::byte* out) const {
    if (rule_.convert_at) return rule_.convert_at(first, words_, count, out);
    rule_.convert(words_, count, out);
  }

  const GroupRule<Engine>& rule_;
  std::optional<Seekable<Engine>> engine_;
  alignas(64) typename Engine::Word words_[2 * kTileScalars];

  // The last batch that was not wanted whole. The next run often starts inside it.
  alignas(64) std::byte kept_[kTileScalars * sizeof(uint64_t)];
  uint64_t kept_first_ = 0;
  uint64_t kept_end_ = 0;
};

template <class Engine>
class GroupSource final : public SequenceSource {
 public:
  explicit GroupSource(GroupRule<Engine> rule) : rule_(std::move(rule)) {}

  std::unique_ptr<Cursor> NewCursor() const override {
    return std::make_unique<GroupCursor<Engine>>(rule_);
  }

  absl::uint128 Work(const Extent& extent) const override {
    const auto words = [&](uint64_t scalars) {
      return absl::uint128(scalars / rule_.group_scalars + 1) * rule_.group_words;
    };
    // Going backwards, each stretch is crossed to its start, read, and crossed again.
    const int crossings = extent.rewinds > 0 ? 3 : 1;
    const absl::uint128 made = extent.scalars + absl::uint128(extent.runs) * kBatchMultiple;
    return Seekable<Engine>::SeekWork(1, rule_.position + words(extent.end)) +
           Seekable<Engine>::SeekWork(absl::uint128(extent.runs) + extent.rewinds - 1,
                                      words(extent.end - extent.lowest) * crossings) +
           made * rule_.work_per_scalar;
  }

  uint64_t cursor_bytes() const override {
    return sizeof(GroupCursor<Engine>) + Seekable<Engine>::kMemoryBytes;
  }
  uint64_t memory_bytes() const override { return rule_.table_bytes; }

 private:
  GroupRule<Engine> rule_;
};

}  // namespace

Source MakeSource(TileRule rule) {
  const absl::uint128 next_counter = rule.next_counter;
  return {.tiles = std::make_unique<RuleTiles>(std::move(rule)), .next_counter = next_counter};
}

template <class Engine>
Source MakeSource(GroupRule<Engine> rule) {
  const auto last = rule.restart.value_or(
      typename GroupRule<Engine>::Restart{.first_scalar = 0, .position = rule.position});
  const absl::uint128 groups =
      DivideRoundingUp(rule.scalar_count - last.first_scalar, rule.group_scalars);
  const absl::uint128 next_counter = last.position + groups * rule.group_words;
  return {.sequence = std::make_unique<GroupSource<Engine>>(std::move(rule)),
          .next_counter = next_counter};
}

template Source MakeSource(GroupRule<Mt19937> rule);
template Source MakeSource(GroupRule<Xoroshiro128Plus> rule);

absl::Status CheckMt19937Seed(uint64_t seed) {
  if (seed <= UINT32_MAX) return absl::OkStatus();
  return Invalid("seed is %d, but mt19937 has 32-bit seeds; use one from 0 to %d", seed,
                 UINT32_MAX);
}

}  // namespace tensorwell::internal
