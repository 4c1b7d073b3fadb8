#include "tensorwell/server/scheduler/block_queue.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tensorwell::server {
namespace {

// More than this ahead of one socket gains nothing.
constexpr size_t kMaxBytesAhead = size_t{16} << 20;

// Under pressure, a stream's blocks are at most this fraction of what its client has taken. So
// streams that nobody reads leave the memory to those that move.
constexpr uint64_t kEarnedDivisor = 128;

}  // namespace

Block::~Block() {
  borrowed = {};
  buffer.reset();
  owner->OnBlockReleased();
}

bool BlockQueue::WantsBlock(const Job& job, int threads) const {
  const size_t useful = (job.in_order ? 1 : threads) + kReservedBlocks;
  const size_t fitting = kMaxBytesAhead / (job.block_elements * job.element_bytes);
  return !fully_begun_ && alive_ < std::clamp(fitting, kReservedBlocks, useful);
}

Block* BlockQueue::Begin(const Job& job, Budget& budget, std::shared_ptr<BlockOwner> owner) {
  const uint64_t remaining = job.count - begun_;
  const size_t wanted = std::min<uint64_t>(remaining, job.block_elements) * job.element_bytes;
  const bool has_reserved = alive_ < kReservedBlocks;

  size_t capacity = Budget::BufferBytes(wanted);
  if (budget.under_pressure()) {
    const uint64_t earned = std::bit_floor(sent_bytes_ / kEarnedDivisor);
    capacity = std::clamp<uint64_t>(earned, kSmallBlockBytes, capacity);
  }
  std::optional<Budget::Lease> borrowed;
  while (capacity > kSmallBlockBytes || !has_reserved) {
    borrowed = budget.Take(Budget::Use::kBlocks, capacity);
    if (borrowed) break;
    if (!has_reserved) return nullptr;
    capacity /= 2;
  }

  const uint64_t elements = std::min(wanted, capacity) / job.element_bytes;
  Block& block = *blocks_.emplace_back(std::make_shared<Block>());
  block.owner = std::move(owner);
  if (borrowed) block.borrowed = *std::move(borrowed);
  block.first = job.first + begun_;
  block.bytes = elements * job.element_bytes;
  ++alive_;
  begun_ += elements;
  fully_begun_ = elements == remaining;
  return &block;
}

Chunk BlockQueue::TakeChunk(const Job& job) {
  Block& block = *blocks_.front();
  const size_t bytes =
      std::min(block.bytes - block.sent_bytes, job.chunk_elements * job.element_bytes);
  Chunk chunk{.byte_offset = block.first * job.element_bytes + block.sent_bytes,
              .data = {block.buffer.get() + block.sent_bytes, bytes},
              .checksum = bytes == block.bytes ? block.checksum : std::nullopt,
              .owner = blocks_.front()};
  block.sent_bytes += bytes;
  sent_bytes_ += bytes;
  if (block.sent_bytes == block.bytes) blocks_.pop_front();
  chunk.last = fully_begun_ && blocks_.empty();
  return chunk;
}

std::vector<std::shared_ptr<Block>> BlockQueue::Abandon() {
  std::vector unsent(blocks_.begin(), blocks_.end());
  blocks_.clear();
  return unsent;
}

}  // namespace tensorwell::server
