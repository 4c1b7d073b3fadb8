#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <span>

#include "tensorwell/core/read/fill.h"

namespace tensorwell::internal {
namespace {

// Runs at least this many groups long get tiles of their own, and the faster consecutive kernel.
constexpr uint64_t kLongRunGroups = kTileGroups / 2;

// Samples long runs straight into the output. Short runs, and the ragged ends of long ones, share
// tiles of scattered groups, and are copied out of those.
class TileFiller {
 public:
  TileFiller(const TileSource& source, const FillOrder& order)
      : source_(source),
        cancellation_(order.cancellation),
        scalar_bytes_(order.scalar_bytes),
        shift_(std::countr_zero(source.group_scalars())),
        mask_(source.group_scalars() - 1),
        masks_(source.needs_masks() && source.group_scalars() <= kGroupScalars),
        out_(order.out) {}

  bool Add(Runs runs) {
    const bool is_long = runs.length >> shift_ >= kLongRunGroups;
    if (!is_long && runs.picks == nullptr && runs.count > 1 && (runs.stride & mask_) == 0) {
      const bool whole_groups = ((runs.first | runs.length) & mask_) == 0;
      const uint64_t groups = GroupsOf(runs.first, runs.length);
      const bool better_split = whole_groups && kTileGroups % groups != 0;
      if (!better_split && !RepeatTile(kTileGroups / groups, runs)) return false;
      if (whole_groups) return AddWholeGroups(runs);
    }
    for (uint64_t i = 0; i < runs.count; ++i) {
      const uint64_t first = runs.start(i);
      if (!(is_long ? AddLong(first, runs.length) : AddShort(first, runs.length))) return false;
    }
    return true;
  }

  bool Flush() {
    if (piece_count_ == 0) return true;
    WriteTile();
    group_count_ = piece_count_ = 0;
    return !IsCancelled(cancellation_);
  }

 private:
  // Scalars of the pending tile that the window wants, in its order.
  struct Piece {
    uint16_t first;
    uint16_t count;
  };

  uint64_t GroupsOf(uint64_t first, uint64_t count) const {
    return ((first + count - 1) >> shift_) - (first >> shift_) + 1;
  }

  void WriteTile() {
    Tile tile{.count = group_count_, .groups = groups_, .cancellation = cancellation_};
    std::fill(groups_ + group_count_, groups_ + tile.padded_count(), groups_[0]);
    const size_t padded_scalars = tile.padded_count() << shift_;
    if (piece_count_ == 1 && pieces_[0].count == padded_scalars) {
      source_.Sample(tile, out_);
      out_ += padded_scalars * scalar_bytes_;
    } else {
      std::optional<TileMask> wanted;
      if (masks_) {
        tile.wanted = wanted.emplace().words.data();
        for (const Piece piece : std::span(pieces_, piece_count_))
          wanted->Set(piece.first, piece.count);
      }
      source_.Sample(tile, scratch_);
      CopyPieces();
    }
  }

  // Takes all the full tiles off the front of `runs`, whose stride is whole groups. Each of them is
  // then the first moved along, so only that one has to be planned.
  bool RepeatTile(uint64_t runs_per_tile, Runs& runs) {
    if (runs.count < 2 * runs_per_tile) return true;
    if (!Flush()) return false;
    for (uint64_t i = 0; i < runs_per_tile; ++i) {
      if (!AddShort(runs.first + i * runs.stride, runs.length)) return false;
    }
    const uint64_t step = runs_per_tile * runs.stride;
    const uint64_t group_step = ((runs.first + step) >> shift_) - (runs.first >> shift_);
    for (; runs.count >= runs_per_tile; runs.count -= runs_per_tile, runs.first += step) {
      WriteTile();
      if (IsCancelled(cancellation_)) return false;
      for (uint64_t& group : std::span(groups_, group_count_)) group += group_step;
    }
    group_count_ = piece_count_ = 0;
    return true;
  }

  bool AddLong(uint64_t first, uint64_t count) {
    const uint64_t head = -first & mask_;
    if ((head != 0 && !AddShort(first, head)) || !Flush()) return false;
    count -= head;
    const uint64_t group = (first + head) >> shift_;
    const uint64_t groups = (count >> shift_) / kGroupPadding * kGroupPadding;
    source_.SampleRun(group, groups, scalar_bytes_ << shift_, cancellation_, out_);
    if (IsCancelled(cancellation_)) return false;
    count -= groups << shift_;
    out_ += (groups << shift_) * scalar_bytes_;
    return count == 0 || AddShort((group + groups) << shift_, count);
  }

  bool AddShort(uint64_t first, uint64_t count) {
    const uint64_t group = first >> shift_;
    const uint64_t groups = GroupsOf(first, count);
    // With a small step, neighbours share a group.
    size_t at = group_count_ - (group_count_ > 0 && groups_[group_count_ - 1] == group ? 1 : 0);
    if (at + groups > kTileGroups || piece_count_ == kTileScalars) {
      if (!Flush()) return false;
      at = 0;
    }
    for (uint64_t i = 0; i < groups; ++i) groups_[at + i] = group + i;
    group_count_ = at + groups;
    AddPiece((at << shift_) + (first & mask_), count);
    return true;
  }

  // Runs that waste nothing may be split between tiles, so every tile is full and needs no copy.
  bool AddWholeGroups(const Runs& runs) {
    const uint64_t length = runs.length >> shift_;
    uint64_t first = runs.first;
    for (uint64_t i = 0; i < runs.count; ++i, first += runs.stride) {
      for (uint64_t done = 0; done < length;) {
        if ((group_count_ == kTileGroups || piece_count_ == kTileScalars) && !Flush()) return false;
        const size_t at = group_count_;
        const uint64_t group = (first >> shift_) + done;
        const uint64_t groups = std::min<uint64_t>(length - done, kTileGroups - at);
        for (uint64_t j = 0; j < groups; ++j) groups_[at + j] = group + j;
        group_count_ = at + groups;
        AddPiece(at << shift_, groups << shift_);
        done += groups;
      }
    }
    return true;
  }

  void AddPiece(size_t first, size_t count) {
    if (piece_count_ > 0) {
      Piece& last = pieces_[piece_count_ - 1];
      if (size_t{last.first} + last.count == first) {
        last.count = static_cast<uint16_t>(last.count + count);
        return;
      }
    }
    pieces_[piece_count_++] = {static_cast<uint16_t>(first), static_cast<uint16_t>(count)};
  }

  template <size_t kScalarBytes>
  void CopyPiecesOf() {
    std::byte* out = out_;
    for (const Piece piece : std::span(pieces_, piece_count_)) {
      const std::byte* from = scratch_ + piece.first * kScalarBytes;
      if (piece.count == 1) {
        std::memcpy(out, from, kScalarBytes);  // One move, where the other is a call.
      } else {
        std::memcpy(out, from, piece.count * kScalarBytes);
      }
      out += piece.count * kScalarBytes;
    }
    out_ = out;
  }

  void CopyPieces() {
    switch (scalar_bytes_) {
      case 1:
        return CopyPiecesOf<1>();
      case 2:
        return CopyPiecesOf<2>();
      case 4:
        return CopyPiecesOf<4>();
      default:
        return CopyPiecesOf<8>();
    }
  }

  const TileSource& source_;
  const Cancellation* const cancellation_;
  const size_t scalar_bytes_;
  const int shift_;  // From scalars to groups.
  const uint64_t mask_;
  const bool masks_;
  std::byte* out_;

  size_t group_count_ = 0;
  size_t piece_count_ = 0;
  alignas(64) uint64_t groups_[kTileGroups];
  Piece pieces_[kTileScalars];
  alignas(64) std::byte scratch_[kTileGroups * kMaxGroupBytes];
};

}  // namespace

bool FillFromTiles(const TileSource& source, const FillOrder& order) {
  TileFiller filler(source, order);
  return order.layout.ForEach(order.first, order.count, [&](const Runs& runs) {
    return filler.Add(runs);
  }) && filler.Flush();
}

absl::uint128 WorkOf(const TileSource& source, const Layout& layout, uint64_t count) {
  // Each run may start and end inside a group, and takes some bookkeeping.
  constexpr double kWorkPerRun = 8;
  const uint64_t whole_runs = count / layout.run_length();
  const auto runs = static_cast<double>(whole_runs + 1);
  const double scalars =
      static_cast<double>(count) + runs * static_cast<double>(source.group_scalars() - 1);
  // An index that is repeated goes back to its start.
  const bool in_order =
      layout.ascending() && std::ranges::none_of(layout.axes(), [](const Layout::Axis& axis) {
        const std::span picks(axis.picks, axis.picks != nullptr ? axis.count : 0);
        return std::ranges::adjacent_find(picks) != picks.end();
      });
  const double work = source.Work({scalars, runs, in_order}) + runs * kWorkPerRun;
  return work < 0x1p64 ? static_cast<uint64_t>(work) : UINT64_MAX;  // It may be NaN, too.
}

}  // namespace tensorwell::internal
