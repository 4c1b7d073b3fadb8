#include "tensorwell/server/rpc/batch.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/numeric/int128.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/checksum.h"

namespace tensorwell::server {
namespace {

// The most that the pieces of one response may take, unless a single piece is larger.
constexpr size_t kMaxPiecesBytes = 256 << 10;
constexpr size_t kPieceBytes = 32;  // Besides its header.

}  // namespace

Batch::Batch(AdmittedRequest request) : request_(std::move(request)) {
  starts_.reserve(request_.items.size() + 1);
  starts_.push_back(0);
  for (const AdmittedItem& item : request_.items) {
    starts_.push_back(starts_.back() + 1 + item.bytes());
  }
}

FillTask Batch::MakeTask() {
  const size_t block_bytes = std::max(request_.chunk_bytes, kSmallBlockBytes);
  FillTask task{.count = starts_.back(),
                .block_elements = block_bytes,
                .chunk_elements = block_bytes,
                .memory_bytes = request_.memory_bytes,
                .sink_bytes = request_.sink_bytes,
                .lane = ChooseLane(),
                .in_order = request_.readers->in_order(),
                .cut = [this](uint64_t first, size_t bytes) { return Cut(first, bytes); }};
  task.fill = [this, readers = std::move(request_.readers)](
                  uint64_t first, std::span<std::byte> out,
                  const Cancellation& cancellation) -> FillResult {
    TW_RETURN_IF_ERROR(Fill(*readers, first, out, cancellation));
    return std::optional(ChunkChecksum(out));
  };
  return task;
}

Lane Batch::ChooseLane() const {
  const auto is_heavy = [](const AdmittedItem& item) { return IsHeavy(item.blocks.lane); };
  const std::span items = request_.items;
  // A long step in a later item may fall in any block.
  if (request_.readers->recompiles() || std::ranges::any_of(items.subspan(1), is_heavy)) {
    return Lane::kHeavy;
  }
  if (request_.work <= kInlineWork && starts_.back() <= kSmallBlockBytes) return Lane::kInline;
  return is_heavy(items[0]) ? items[0].blocks.lane : Lane::kPool;
}

size_t Batch::ItemAt(uint64_t position) const {
  return std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
}

// How many of an item's bytes lie before a position.
uint64_t Batch::BytesBefore(size_t item, uint64_t position) const {
  return std::clamp(position, starts_[item] + 1, starts_[item + 1]) - starts_[item] - 1;
}

// Takes items until the block is full of bytes, of work or of headers.
Extent Batch::Cut(uint64_t first, size_t room) const {
  room = std::min(room, request_.chunk_bytes);
  Extent extent;
  uint64_t block_work = 0;
  size_t pieces_bytes = 0;
  for (size_t i = ItemAt(first); i < request_.items.size(); ++i) {
    const AdmittedItem& item = request_.items[i];
    const uint64_t done = BytesBefore(i, first);
    size_t bytes =
        std::min<uint64_t>({item.bytes() - done, item.blocks.block_elements * item.element_bytes,
                            room - extent.bytes});
    bytes -= bytes % item.element_bytes;
    if (bytes == 0 && done < item.bytes()) {
      if (extent.count > 0) break;
      bytes = item.element_bytes;
    }
    const auto work = static_cast<uint64_t>(absl::uint128(item.work) * bytes /
                                            std::max<uint64_t>(item.bytes(), 1));
    pieces_bytes += kPieceBytes + item.header_bytes;
    if (extent.count > 0 && (work > kBlockWork - block_work || pieces_bytes > kMaxPiecesBytes)) {
      break;
    }
    extent = {.count = starts_[i] + 1 + done + bytes - first, .bytes = extent.bytes + bytes};
    block_work += work;
    if (done + bytes < item.bytes() || extent.bytes >= room || block_work >= kBlockWork) break;
  }
  return extent;
}

absl::Status Batch::Fill(ItemReaders& readers, uint64_t first, std::span<std::byte> out,
                         const Cancellation& cancellation) const {
  for (size_t i = ItemAt(first); !out.empty(); ++i) {
    const AdmittedItem& item = request_.items[i];
    const uint64_t done = BytesBefore(i, first);
    const size_t bytes = std::min<uint64_t>(item.bytes() - done, out.size());
    if (bytes == 0) continue;
    TW_ASSIGN_OR_RETURN(const Reader* reader, readers.ReaderOf(item.run));
    const absl::Status status = FillAdmitted(*reader, item.first + done / item.element_bytes,
                                             out.first(bytes), cancellation);
    if (!status.ok()) return AtItem(i, status);
    out = out.subspan(bytes);
  }
  return absl::OkStatus();
}

void Batch::AddPieces(uint64_t first, uint64_t count, v1::GenerateTensorsResponse& response) {
  const uint64_t end = first + count;
  for (size_t i = ItemAt(first); starts_[i] < end; ++i) {
    AdmittedItem& item = request_.items[i];
    v1::BatchPiece& piece = *response.add_pieces();
    piece.set_index(i);
    piece.set_byte_offset(item.first * item.element_bytes + BytesBefore(i, first));
    piece.set_byte_count(BytesBefore(i, end) - BytesBefore(i, first));
    piece.set_allocated_header(item.batch_header.release());
  }
}

}  // namespace tensorwell::server
