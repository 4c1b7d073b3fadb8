// A sequential recipe as an operand.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/operands/input.h"
#include "tensorwell/core/operands/row_cache.h"
#include "tensorwell/core/resources.h"

namespace tensorwell::internal {
namespace {

// Makes blocks of the sequence one at a time, with one cursor, and keeps the last few. Threads that
// read neighbouring chunks then seldom send the cursor back.
class SequenceTiles final : public TileSource {
 public:
  SequenceTiles(std::shared_ptr<const SequenceSource> sequence, uint64_t count, size_t bytes)
      : sequence_(std::move(sequence)),
        count_(count),
        bytes_(bytes),
        blocks_(block_count(), std::min(count, kBlockScalars) * bytes, kMostBlocks),
        cursors_(1, 0) {}

  // A read that goes back may start the sequence over for each block.
  double Work(const Demand& demand) const override {
    const double runs = std::min(demand.runs + demand.scalars / kBlockScalars, 0x1p62);
    const bool once = demand.in_order || blocks_.holds_all();
    const auto blocks = static_cast<uint64_t>(
        once ? std::min(runs + 1, static_cast<double>(block_count())) : runs + 1);
    const uint64_t scalars = SaturateWork(absl::uint128(blocks) * std::min(count_, kBlockScalars));
    return demand.scalars +
           static_cast<double>(sequence_->Work({.end = count_,
                                                .scalars = scalars,
                                                .runs = blocks,
                                                .rewinds = demand.in_order ? 0 : blocks}));
  }

  uint64_t memory_bytes() const override {
    return SaturateWork(absl::uint128(sequence_->memory_bytes()) + sequence_->cursor_bytes() +
                        blocks_.memory_bytes() + cursors_.memory_bytes());
  }

  void Sample(const Tile& tile, std::byte* out) const override {
    ZeroUnwanted(tile, bytes_, out);
    ForEachWantedRowPiece(tile, kBlockScalars, [&](const RowPiece& piece) {
      const auto block = blocks_.Get(piece.row, tile.cancellation,
                                     [&] { return MakeBlock(piece.row, tile.cancellation); });
      std::memcpy(out + piece.at * bytes_, &(*block)[piece.column * bytes_], piece.count * bytes_);
    });
  }

 private:
  static constexpr uint64_t kBlockScalars = uint64_t{1} << 16;
  static constexpr uint64_t kMostBlocks = 512;

  struct Turn {
    explicit Turn(const SequenceSource& sequence) : cursor(sequence.NewCursor()) {}

    std::unique_ptr<SequenceSource::Cursor> cursor;
    std::atomic<bool> busy = false;
  };

  uint64_t block_count() const { return (count_ + kBlockScalars - 1) / kBlockScalars; }

  std::vector<std::byte> MakeBlock(uint64_t block, const Cancellation* cancellation) const {
    ThrowIfError(CheckFitsInMemory(sequence_->cursor_bytes()));
    const uint64_t first = block * kBlockScalars;
    std::vector<std::byte> scalars(std::min(kBlockScalars, count_ - first) * bytes_);
    // The cache gives a forked child a cursor of its own, since this one may be in use.
    const auto turn =
        cursors_.Get(0, cancellation, [&] { return std::make_unique<Turn>(*sequence_); });
    while ((*turn)->busy.exchange(true)) RowCache::Wait(cancellation);
    const absl::Cleanup release = [&] { (*turn)->busy = false; };
    (*turn)->cursor->Read(first, scalars.size() / bytes_, scalars.data(), cancellation);
    ThrowIfCancelled(cancellation);
    return scalars;
  }

  std::shared_ptr<const SequenceSource> sequence_;
  uint64_t count_;
  size_t bytes_;
  RowCache blocks_;
  RowCache cursors_;
};

}  // namespace

SharedSource TilesOf(std::shared_ptr<const SequenceSource> sequence, uint64_t scalar_count,
                     size_t scalar_bytes) {
  return std::make_shared<SequenceTiles>(std::move(sequence), scalar_count, scalar_bytes);
}

}  // namespace tensorwell::internal
