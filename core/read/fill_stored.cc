// Reads a window's runs from files. They are sorted, and those that lie close are read as one.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "tensorwell/core/kernel/read_failure.h"
#include "tensorwell/core/read/fill.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxSortedRuns = size_t{1} << 17;
// These bound one call of StoredBytes::Read, and so the wait for a cancellation.
constexpr uint64_t kMaxCallBytes = uint64_t{64} << 20;
constexpr size_t kMaxCallRanges = 1024;
// A run of this length is worth a range of its own, which needs no copy.
constexpr uint64_t kLongRunBytes = uint64_t{1} << 20;

// Runs that one range covers.
struct Cluster {
  std::span<const ByteRange> runs;
  uint64_t end = 0;

  uint64_t offset() const { return runs.front().offset; }
  uint64_t size() const { return end - offset(); }
  bool needs_copy() const { return runs.size() > 1; }
};

class StoredFill {
 public:
  StoredFill(const StoredBytes& stored, const Cancellation* cancellation)
      : stored_(stored),
        gap_bytes_(stored.access().gap_bytes),
        max_copied_bytes_(stored.access().is_sequential ? kMaxCallBytes / 4 : kLongRunBytes),
        cancellation_(cancellation) {}

  void Add(uint64_t offset, std::span<std::byte> out) {
    if (!runs_.empty() && runs_.back().end() == offset &&
        runs_.back().out.size() + out.size() <= kMaxCallBytes) {
      runs_.back().out = {runs_.back().out.data(), runs_.back().out.size() + out.size()};
      return;
    }
    if (runs_.size() == kMaxSortedRuns) Flush();
    runs_.push_back({offset, out});
  }

  void Flush() {
    if (!runs_.empty() && runs_.front().offset > runs_.back().offset) std::ranges::reverse(runs_);
    if (!std::ranges::is_sorted(runs_, {}, &ByteRange::offset)) {
      std::ranges::sort(runs_, {}, &ByteRange::offset);
    }
    std::vector<Cluster> clusters;
    uint64_t bytes = 0;
    uint64_t copied_bytes = 0;
    for (std::span<const ByteRange> rest = runs_; !rest.empty();) {
      const Cluster& cluster = clusters.emplace_back(FirstCluster(rest));
      rest = rest.subspan(cluster.runs.size());
      bytes += cluster.size();
      if (cluster.needs_copy()) copied_bytes += cluster.size();
      if (rest.empty() || clusters.size() == kMaxCallRanges || bytes >= kMaxCallBytes ||
          copied_bytes >= max_copied_bytes_) {
        Read(clusters, copied_bytes);
        clusters.clear();
        bytes = copied_bytes = 0;
      }
    }
    runs_.clear();
  }

 private:
  Cluster FirstCluster(std::span<const ByteRange> runs) const {
    uint64_t end = runs.front().end();
    size_t count = 1;
    for (; count < runs.size(); ++count) {
      const ByteRange& next = runs[count];
      if (next.offset > end + gap_bytes_ || next.out.size() >= kLongRunBytes ||
          end - runs.front().offset >= kLongRunBytes) {
        break;
      }
      end = std::max(end, next.end());
    }
    return {runs.first(count), end};
  }

  void Read(std::span<const Cluster> clusters, uint64_t copied_bytes) {
    ThrowIfCancelled(cancellation_);
    if (scratch_.size() < copied_bytes) scratch_.resize(copied_bytes);
    std::vector<ByteRange> ranges;
    size_t used = 0;
    for (const Cluster& cluster : clusters) {
      ranges.push_back(cluster.runs.front());
      if (!cluster.needs_copy()) continue;
      ranges.back().out = std::span(scratch_).subspan(used, cluster.size());
      used += cluster.size();
    }
    ThrowIfError(stored_.Read(ranges));
    for (size_t i = 0; i < clusters.size(); ++i) {
      if (!clusters[i].needs_copy()) continue;
      for (const auto& [offset, out] : clusters[i].runs) {
        std::memcpy(out.data(), &ranges[i].out[offset - ranges[i].offset], out.size());
      }
    }
  }

  const StoredBytes& stored_;
  const uint64_t gap_bytes_;
  const uint64_t max_copied_bytes_;
  const Cancellation* const cancellation_;
  std::vector<ByteRange> runs_;  // Their `out` follow one another, until they are sorted.
  std::vector<std::byte> scratch_;
};

}  // namespace

bool FillFromStored(const StoredBytes& stored, const FillOrder& order, size_t element_bytes) {
  StoredFill fill(stored, order.cancellation);
  const uint64_t max_run_bytes = kMaxCallBytes / element_bytes * element_bytes;
  std::byte* out = order.out;
  order.layout.ForEach(order.first, order.count, [&](const Runs& runs) {
    const uint64_t run_bytes = runs.length * order.scalar_bytes;
    for (uint64_t i = 0; i < runs.count; ++i, out += run_bytes) {
      for (uint64_t done = 0; done < run_bytes; done += max_run_bytes) {
        fill.Add(runs.start(i) * order.scalar_bytes + done,
                 {out + done, std::min(max_run_bytes, run_bytes - done)});
      }
    }
    return true;
  });
  fill.Flush();
  return true;
}

Cost CostOf(const StoredBytes& stored, const Layout& layout, uint64_t count, size_t scalar_bytes) {
  constexpr uint64_t kWorkPerRun = 32;
  const StoredBytes::Access access = stored.access();
  const absl::uint128 runs = count / layout.run_length() + 1;
  // Runs that lie close cost only the bytes between them, at about one unit for each.
  uint64_t run_work = access.range_work;
  if (!layout.axes().empty() && layout.axes().front().picks == nullptr) {
    const absl::uint128 step = absl::uint128(std::abs(layout.axes().front().stride)) * scalar_bytes;
    if (step <= access.gap_bytes) run_work = kWorkPerRun + static_cast<uint64_t>(step);
  }
  return {.work = SaturateWork(access.range_work + absl::uint128(count) * scalar_bytes +
                               runs * run_work),
          .memory_bytes = kMaxSortedRuns * sizeof(ByteRange) + kMaxCallBytes};
}

}  // namespace tensorwell::internal
