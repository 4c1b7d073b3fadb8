#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>

#include "tensorwell/core/kernel/source.h"

// For sources that care where a tile's scalars lie, or that need other scalars than their own.
// Tiles here have groups of kGroupScalars, and `at` is a scalar's place in its tile.
namespace tensorwell::internal {

// Calls `visit(at, first, count)` for each run of consecutive scalars, leaving out those from `end`
// on.
template <class Visit>
void ForEachRun(const Tile& tile, uint64_t end, const Visit& visit) {
  for (size_t i = 0, next = 0; i < tile.count; i = next) {
    next = tile.groups == nullptr ? tile.count : i + 1;
    while (next < tile.count && tile.groups[next] == tile.groups[next - 1] + 1) ++next;
    const uint64_t first = tile.group(i) * kGroupScalars;
    if (first >= end) continue;
    visit(i * kGroupScalars, first,
          static_cast<size_t>(std::min<uint64_t>((next - i) * kGroupScalars, end - first)));
  }
}

// As ForEachRun, for just the scalars that are wanted. They all lie inside the tensor.
template <class Visit>
void ForEachWantedRun(const Tile& tile, const Visit& visit) {
  constexpr size_t kBits = TileMask::kWordBits;
  // The first place from `at` on whose bit is not that of `skipped`, or `end`.
  const auto skip = [&](size_t at, size_t end, uint32_t skipped) {
    for (; at < end; at += kBits - at % kBits) {
      const uint32_t others = (tile.wanted[at / kBits] ^ skipped) >> (at % kBits);
      if (others != 0) return std::min(end, at + std::countr_zero(others));
    }
    return end;
  };
  ForEachRun(tile, UINT64_MAX, [&](size_t at, uint64_t first, size_t count) {
    if (tile.wanted == nullptr) return static_cast<void>(visit(at, first, count));
    const size_t end = at + count;
    for (size_t from = skip(at, end, 0), to = 0; from < end; from = skip(to, end, 0)) {
      to = skip(from, end, UINT32_MAX);
      visit(from, first + (from - at), to - from);
    }
  });
}

// Writes `value` wherever the tile has a scalar that is not wanted, and in its padding.
template <class T>
void FillUnwanted(const Tile& tile, T value, T* out) {
  size_t next = tile.wanted == nullptr ? tile.count * kGroupScalars : 0;
  if (tile.wanted != nullptr) {
    ForEachWantedRun(tile, [&](size_t at, uint64_t /*first*/, size_t count) {
      std::fill(out + next, out + at, value);
      next = at + count;
    });
  }
  std::fill(out + next, out + tile.padded_count() * kGroupScalars, value);
}

// Consecutive scalars within one row.
struct RowPiece {
  size_t at;
  size_t count;
  uint64_t row;
  uint64_t column;
};

// Cuts scalars [first, first + count), which start at `at`, into rows of `length`.
template <class Visit>
void CutIntoRows(size_t at, uint64_t first, size_t count, uint64_t length, const Visit& visit) {
  RowPiece piece{at, 0, first / length, first % length};
  for (; count > 0; piece = {piece.at + piece.count, 0, piece.row + 1, 0}) {
    piece.count = static_cast<size_t>(std::min<uint64_t>(count, length - piece.column));
    count -= piece.count;
    visit(piece);
  }
}

// Calls `visit(piece)` for all the tile's scalars below `end`.
template <class Visit>
void ForEachRowPiece(const Tile& tile, uint64_t end, uint64_t length, const Visit& visit) {
  ForEachRun(tile, end, [&](size_t at, uint64_t first, size_t count) {
    CutIntoRows(at, first, count, length, visit);
  });
}

// The same for the scalars that are wanted.
template <class Visit>
void ForEachWantedRowPiece(const Tile& tile, uint64_t length, const Visit& visit) {
  ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
    CutIntoRows(at, first, count, length, visit);
  });
}

// Where the scalars lie on one axis. Lines along it are numbered in the order of the other axes.
struct AxisWalk {
  uint64_t size;
  uint64_t stride;  // In scalars.

  // For all the tile's scalars, up to its padding.
  void Locate(const Tile& tile, uint64_t* lines, uint64_t* indices) const {
    ForEachRowPiece(
        tile.Padded(), UINT64_MAX, stride == 1 ? size : stride, [&](const RowPiece& piece) {
          if (stride == 1) {
            std::fill_n(lines + piece.at, piece.count, piece.row);
            std::iota(indices + piece.at, indices + piece.at + piece.count, piece.column);
          } else {
            std::iota(lines + piece.at, lines + piece.at + piece.count,
                      piece.row / size * stride + piece.column);
            std::fill_n(indices + piece.at, piece.count, piece.row % size);
          }
        });
  }
};

// The tile that holds some consecutive scalars, and wants only those.
class RunTile {
 public:
  // It takes as many of the `count` as fit.
  RunTile(uint64_t first, uint64_t count, size_t group_scalars, const Cancellation* cancellation)
      : skipped(first & (group_scalars - 1)),
        taken(std::min<uint64_t>(count, kTileGroups * group_scalars - skipped)) {
    const int shift = std::countr_zero(group_scalars);
    tile = {.count = (skipped + taken + group_scalars - 1) >> shift,
            .first = first >> shift,
            .cancellation = cancellation};
    if (taken == tile.count << shift || group_scalars > kGroupScalars) return;
    mask_.emplace().Set(skipped, taken);
    tile.wanted = mask_->words.data();
  }
  RunTile(const RunTile&) = delete;
  RunTile& operator=(const RunTile&) = delete;

  const size_t skipped;  // The scalars before them.
  const size_t taken;
  Tile tile;

 private:
  std::optional<TileMask> mask_;
};

// Writes any consecutive scalars, each as large as a T, and nothing past them.
template <class T>
void ReadRun(const TileSource& source, uint64_t first, size_t count,
             const Cancellation* cancellation, T* out) {
  const size_t group_scalars = source.group_scalars();
  alignas(64) T whole[kTileGroups * kMaxGroupBytes / sizeof(T)];
  while (count > 0) {
    const RunTile run(first, count, group_scalars, cancellation);
    const bool direct = run.skipped == 0 && run.taken == run.tile.padded_count() * group_scalars;
    source.Sample(run.tile, reinterpret_cast<std::byte*>(direct ? out : whole));
    if (!direct) std::copy_n(whole + run.skipped, run.taken, out);
    first += run.taken;
    count -= run.taken;
    out += run.taken;
  }
}

// Calls `store(i, value)` with scalar `indices[i]` of the source, for each i below `count`.
template <class T, class Store>
void Gather(const TileSource& source, const uint64_t* indices, size_t count,
            const Cancellation* cancellation, const Store& store) {
  const int shift = std::countr_zero(source.group_scalars());
  const uint64_t mask = source.group_scalars() - 1;
  alignas(64) uint64_t groups[kTileGroups];
  alignas(64) T whole[kTileGroups * kMaxGroupBytes / sizeof(T)];
  for (size_t done = 0; done < count;) {
    Tile tile{.groups = groups, .cancellation = cancellation};
    TileMask wanted;
    if (source.group_scalars() <= kGroupScalars) tile.wanted = wanted.words.data();
    size_t end = done;
    for (; end < count; ++end) {
      if (tile.count == 0 || groups[tile.count - 1] != indices[end] >> shift) {
        if (tile.count == kTileGroups) break;
        groups[tile.count++] = indices[end] >> shift;
      }
      if (tile.wanted != nullptr) wanted.Set(((tile.count - 1) << shift) + (indices[end] & mask));
    }
    std::fill(groups + tile.count, groups + tile.padded_count(), groups[0]);
    source.Sample(tile, reinterpret_cast<std::byte*>(whole));
    for (size_t group = 0; done < end; ++done) {
      if (groups[group] != indices[done] >> shift) ++group;
      store(done, whole[(group << shift) + (indices[done] & mask)]);
    }
  }
}

// Calls `visit(T())`, where T is the unsigned integer of this many bytes.
template <class Visit>
decltype(auto) WithUnsigned(size_t bytes, const Visit& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

// For a source that will then write only the scalars that are wanted.
inline void ZeroUnwanted(const Tile& tile, size_t scalar_bytes, std::byte* out) {
  const size_t group_bytes = kGroupScalars * scalar_bytes;
  const size_t from = tile.wanted != nullptr ? 0 : tile.count;
  std::memset(out + from * group_bytes, 0, (tile.padded_count() - from) * group_bytes);
}

}  // namespace tensorwell::internal
