#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "tensorwell/core/cancellation.h"

// A source is one tensor's scalars in row-major order (a complex element is two, and a string one
// for each character; a packed element is one). It knows nothing of windows: the reader turns those
// into tiles or runs. Every call arrives in the default floating-point environment.
namespace tensorwell::internal {

// Scalars are made a group at a time. For most sources that is the four words of a Philox block.
inline constexpr size_t kTileGroups = 256;
inline constexpr size_t kGroupScalars = 4;
inline constexpr size_t kTileScalars = kTileGroups * kGroupScalars;

// A group takes at most this many bytes.
inline constexpr size_t kMaxGroupBytes = 32;

// Kernels work on whole vectors, so they may touch a tile up to a multiple of this many groups.
inline constexpr size_t kGroupPadding = 8;

constexpr size_t RoundUp(size_t count, size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

// A bit for each scalar of a tile, where groups have at most kGroupScalars.
struct TileMask {
  static constexpr size_t kWordBits = 32;

  std::array<uint32_t, kTileScalars / kWordBits> words = {};

  void Set(size_t at) { words[at / kWordBits] |= 1U << (at % kWordBits); }
  void Set(size_t at, size_t count) {
    for (const size_t end = at + count; at < end;) {
      const size_t taken = std::min(end - at, kWordBits - at % kWordBits);
      words[at / kWordBits] |= UINT32_MAX >> (kWordBits - taken) << (at % kWordBits);
      at += taken;
    }
  }
};

// Up to kTileGroups groups, consecutive or scattered.
struct Tile {
  size_t count = 0;
  uint64_t first = 0;                // The first group, when they are consecutive.
  const uint64_t* groups = nullptr;  // Otherwise every group, readable up to padded_count().
  // A source whose tiles may take long looks at this, and if it is cancelled writes anything.
  const Cancellation* cancellation = nullptr;
  // The words of a TileMask, if only some of the groups' scalars are wanted. The others may get any
  // value. A source reads no operand for them, so that a bad element fails only reads that need it.
  const uint32_t* wanted = nullptr;

  uint64_t group(size_t i) const { return groups != nullptr ? groups[i] : first + i; }
  size_t padded_count() const { return RoundUp(count, kGroupPadding); }

  // With its padding as groups of its own.
  Tile Padded() const { return Part(0, padded_count()); }

  // Some of its groups of kGroupScalars, from a multiple of kGroupPadding on.
  Tile Part(size_t from, size_t part_count) const {
    return {part_count, first + from, groups != nullptr ? groups + from : nullptr, cancellation,
            wanted != nullptr ? wanted + from * kGroupScalars / TileMask::kWordBits : nullptr};
  }
};

// For a source's work or memory: past any limit, with room left to add to it and double it.
inline uint64_t SaturateWork(absl::uint128 work) {
  return static_cast<uint64_t>(work < (uint64_t{1} << 60) ? work : uint64_t{1} << 60);
}

// How much of a source a read takes. The counts are estimates that can pass any integer's range.
struct Demand {
  double scalars = 0;
  double runs = 0;       // Of consecutive scalars.
  bool in_order = true;  // No run starts before the one before it.
};

// A source whose tiles can be made in any order, by any number of threads.
class TileSource {
 public:
  virtual ~TileSource() = default;

  // A power of two, such that a group fits kMaxGroupBytes.
  virtual size_t group_scalars() const { return kGroupScalars; }

  // Writes the tile's groups one after another. `out` is aligned to a scalar, and has room for
  // padded_count() groups. The tensor's last group may reach past its end: write anything there.
  // One that reads operands may throw a ReadFailure.
  virtual void Sample(const Tile& tile, std::byte* out) const = 0;

  // Writes any multiple of kGroupPadding consecutive groups, which lie inside the tensor and have
  // `group_bytes` each. Stops early if it is cancelled. A source that gains from seeing more than
  // a tile overrides this.
  virtual void SampleRun(uint64_t first, uint64_t count, size_t group_bytes,
                         const Cancellation* cancellation, std::byte* out) const {
    for (uint64_t done = 0; done < count; done += kTileGroups) {
      if (done > 0 && IsCancelled(cancellation)) return;
      Sample({.count = std::min<size_t>(kTileGroups, count - done),
              .first = first + done,
              .cancellation = cancellation},
             out + done * group_bytes);
    }
  }

  // False if it, and every source that it reads, takes no notice of Tile::wanted.
  virtual bool needs_masks() const { return true; }

  // See Cost. It asks each source that it reads only once, or a deep recipe would take 2^depth.
  virtual double Work(const Demand& demand) const = 0;
  // Its tables. Cost allows each distribution, step and profile a little for its objects.
  virtual uint64_t memory_bytes() const { return 0; }
};

using SharedSource = std::shared_ptr<const TileSource>;

// A source that does a fixed amount of work on the same scalars of any number of others.
class Elementwise : public TileSource {
 public:
  // Its own work for each scalar, and besides that for each run.
  explicit Elementwise(uint64_t work, uint64_t run_work = 0) : work_(work), run_work_(run_work) {}

  double Work(const Demand& demand) const override {
    double work =
        demand.scalars * static_cast<double>(work_) + demand.runs * static_cast<double>(run_work_);
    for (const auto& [part, times] : parts_) work += times * part->Work(demand);
    return work;
  }

  uint64_t memory_bytes() const override {
    absl::uint128 bytes = 0;
    for (const auto& [part, times] : parts_) bytes += part->memory_bytes();
    return SaturateWork(bytes);
  }

 protected:
  // Keeps a source that it reads so many times, and counts its work and memory. Null is no source.
  const TileSource* DependOn(SharedSource part, double times = 1) {
    return part != nullptr ? parts_.emplace_back(std::move(part), times).first.get() : nullptr;
  }

  bool reads_others() const { return !parts_.empty(); }

 private:
  uint64_t work_;
  uint64_t run_work_;
  std::vector<std::pair<SharedSource, double>> parts_;
};

// A source that must keep its place: a sequential engine, or a result that is built whole.
class SequenceSource {
 public:
  // Serves one reader, one call at a time. Making one is cheap: heavy work waits for Read.
  class Cursor {
   public:
    virtual ~Cursor() = default;

    // Writes scalars first .. first + count - 1 to `out`, which is aligned to a scalar. The reader
    // sorts its runs, so they mostly move forward, but any order must work. Returns false if it
    // was cancelled, and stays usable.
    virtual bool Read(uint64_t first, size_t count, std::byte* out,
                      const Cancellation* cancellation) = 0;
  };

  virtual ~SequenceSource() = default;
  virtual std::unique_ptr<Cursor> NewCursor() const = 0;

  // An upper estimate (see Cost) for a new cursor to read `scalars` scalars in `runs` separate
  // runs, all within [lowest, end). `rewinds` of those runs start before the previous one.
  struct Extent {
    uint64_t lowest = 0;
    uint64_t end = 0;
    uint64_t scalars = 0;
    uint64_t runs = 0;
    uint64_t rewinds = 0;
  };
  virtual absl::uint128 Work(const Extent& extent) const = 0;
  // The most that one cursor holds, itself included.
  virtual uint64_t cursor_bytes() const = 0;
  // As for a TileSource.
  virtual uint64_t memory_bytes() const { return 0; }
};

// The state of a framework's generator between two draws.
struct Place {
  absl::uint128 counter = 0;
  uint32_t skip = 0;                 // Words of the counter's block that are used up.
  std::optional<double> spare = {};  // A normal, or half a word, that is kept for a later draw.
};

// What a spec compiles to: exactly one of the two sources.
struct Source {
  SharedSource tiles = {};
  std::unique_ptr<const SequenceSource> sequence = {};
  absl::uint128 next_counter = 0;  // stream * 2^64 + offset.
  // Where `next_counter` may be past the tensor's end: a counter that is not.
  std::optional<absl::uint128> least_next_counter = {};
  // Where the next draw starts, or nothing if it was cancelled. It may take a pass over the tensor.
  // Without this, the place is the next counter, and the profile's options stay as they are.
  std::function<std::optional<Place>(const Cancellation* cancellation)> find_end = {};
};

}  // namespace tensorwell::internal
