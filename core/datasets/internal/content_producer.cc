#include "tensorwell/core/datasets/internal/content_producer.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

void CpuSlots::Take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [this] { return free_ > 0; });
  --free_;
}

void CpuSlots::Return() {
  const std::lock_guard lock(mutex_);
  ++free_;
  returned_.notify_one();
}

void ContentProducer::BatchPiecesOf(const PlannedFile& file) {
  if (file.pieces.size() < 2 || setup_.batch_source == nullptr) return;
  own_turn_.emplace(own_feed_.emplace(*setup_.batch_source), [&file](const Piece& wanted) {
    std::vector<TensorRange> ranges = {{&wanted.tensor->generator, wanted.range}};
    bool follows = false;
    for (const Piece& piece : file.pieces) {
      if (follows && piece.byte_size > 0) ranges.push_back({&piece.tensor->generator, piece.range});
      follows = follows || &piece == &wanted;
    }
    return ranges;
  });
}

absl::Status ContentProducer::Produce(const Piece& piece, const ChunkVisitor& visitor) {
  if (piece.byte_size == 0) return absl::OkStatus();
  if (own_turn_) return own_turn_->Serve(piece, visitor, cancellation());
  for (const std::shared_ptr<BatchFeed::Turn>& turn : setup_.turns) {
    if (&piece != setup_.turn_piece || turn->ended()) continue;
    const absl::Cleanup end = [&turn] { turn->End(); };
    return turn->Serve(piece, visitor, cancellation());
  }
  absl::Status visited;
  const auto visit = [&](uint64_t offset, std::span<const std::byte> data) {
    return visited = visitor(offset, data);
  };
  const absl::Status status =
      setup_.batch_source != nullptr ? Fetch(piece, visit) : Generate(piece, visit);
  return visited.ok() ? NamingTensor(piece.tensor->name, status) : status;
}

absl::Status ContentProducer::Fetch(const Piece& piece, const ChunkVisitor& visitor) {
  const TensorRange range = {&piece.tensor->generator, piece.range};
  return (*setup_.batch_source)(
      {&range, 1},
      [&](size_t /*index*/, std::span<const std::byte> data) { return visitor(0, data); },
      cancellation());
}

absl::Status ContentProducer::Generate(const Piece& piece, const ChunkVisitor& visitor) {
  std::optional<Reader> own;
  if (setup_.reader_tensor != piece.tensor) {
    TW_ASSIGN_OR_RETURN(own, OpenWithOwnCaches(piece.tensor->generator));
  }
  const Reader& reader = own ? *own : *setup_.reader;
  if (setup_.slots == nullptr) return VisitChunks(reader, piece.range, visitor, setup_.read);

  CpuSlots& slots = *setup_.slots;
  slots.Take();
  const absl::Cleanup done = [&] { slots.Return(); };
  const auto visit_without_slot = [&](uint64_t offset, std::span<const std::byte> data) {
    slots.Return();
    const absl::Cleanup back = [&] { slots.Take(); };
    return visitor(offset, data);
  };
  return VisitChunks(reader, piece.range, visit_without_slot, setup_.read);
}

ChunkSource ContentProducer::OfPiece(const Piece& piece, std::optional<uint64_t> bytes_before) {
  return [this, &piece, bytes_before](const ChunkVisitor& visitor) {
    absl::Status visitor_status;
    absl::Status status = VisitExactly(
        [&](const ChunkVisitor& counted) { return Produce(piece, counted); }, piece.byte_size,
        [&](uint64_t offset, std::span<const std::byte> data) {
          if (IsCancelled(cancellation())) return absl::CancelledError("cancelled");
          visitor_status = visitor(offset, data);
          if (!visitor_status.ok() || !setup_.on_progress) return visitor_status;
          return setup_.on_progress(bytes_before ? *bytes_before + offset + data.size() : 0);
        });
    if (!visitor_status.ok()) return visitor_status;
    status_.Update(status);
    return status;
  };
}

ChunkSource ContentProducer::OfFile(const PlannedFile& file) {
  return [this, &file](const ChunkVisitor& visitor) {
    TW_RETURN_IF_ERROR(visitor(0, std::as_bytes(std::span(file.header))));
    for (size_t done = 0; done < file.literal.size(); done += kDefaultChunkBytes) {
      const size_t count = std::min(kDefaultChunkBytes, file.literal.size() - done);
      TW_RETURN_IF_ERROR(visitor(done, file.literal.subspan(done, count)));
    }
    uint64_t bytes_before = 0;
    for (const Piece& piece : file.pieces) {
      TW_RETURN_IF_ERROR(OfPiece(piece, bytes_before)(visitor));
      bytes_before += piece.byte_size;
    }
    return absl::OkStatus();
  };
}

}  // namespace tensorwell::internal
