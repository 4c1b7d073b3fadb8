#include "tensorwell/server/scheduler/block_queue.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tensorwell::server {
namespace {

// Making more than this ahead of one socket gains no speed.
constexpr size_t kMaxBytesAhead = size_t{16} << 20;

// Under pressure, a stream's blocks are at most this fraction of what its client has read. A
// stalled client therefore holds little memory.
constexpr uint64_t kPressureDivisor = 128;

Extent CutEvenly(const FillTask& task, uint64_t remaining, size_t bytes) {
  const uint64_t count = std::min<uint64_t>(remaining, bytes / task.element_bytes);
  return {.count = count, .bytes = count * task.element_bytes};
}

}  // namespace

Block::~Block() {
  const uint64_t borrowed_bytes = borrowed.bytes();
  borrowed = {};
  buffer.reset();
  if (owner != nullptr) owner->OnBlockReleased(borrowed_bytes);
}

bool BlockQueue::WantsBlock(const FillTask& task, int threads) const {
  const size_t useful = (task.in_order ? 1 : threads) + kReservedBlocks;
  const size_t fitting = kMaxBytesAhead / (task.block_elements * task.element_bytes);
  return !fully_begun_ && alive_ < std::clamp(fitting, kReservedBlocks, useful);
}

size_t BlockQueue::WantedBytes(const FillTask& task) const {
  const uint64_t elements = std::min<uint64_t>(task.count - begun_, task.block_elements);
  return Budget::BufferBytes(std::min<uint64_t>(elements * task.element_bytes, paced_bytes_));
}

Block* BlockQueue::Begin(const FillTask& task, Budget& budget, Budget::Borrowed so_far,
                         std::shared_ptr<BlockOwner> owner) {
  const bool has_reserved = alive_ < kReservedBlocks;
  size_t capacity = WantedBytes(task);
  if (budget.under_pressure(budget.BlockUse(so_far, capacity))) {
    const uint64_t allowed = std::bit_floor(sent_bytes_ / kPressureDivisor);
    capacity = std::clamp<uint64_t>(allowed, kSmallBlockBytes, capacity);
  }
  std::optional<Budget::Lease> borrowed;
  while (capacity > kSmallBlockBytes || !has_reserved) {
    borrowed = budget.Take(budget.BlockUse(so_far, capacity), capacity);
    if (borrowed) break;
    if (!has_reserved) return nullptr;
    capacity /= 2;
  }

  const size_t room = std::min(task.block_elements * task.element_bytes, capacity);
  Block& block = *blocks_.emplace_back(std::make_shared<Block>());
  block.owner = std::move(owner);
  if (borrowed) block.borrowed = *std::move(borrowed);
  block.first = task.first + begun_;
  block.extent =
      task.cut ? task.cut(block.first, room) : CutEvenly(task, task.count - begun_, room);
  ++alive_;
  begun_ += block.extent.count;
  fully_begun_ = begun_ == task.count;
  return &block;
}

Chunk BlockQueue::TakeChunk(const FillTask& task) {
  Block& block = *blocks_.front();
  size_t bytes = block.extent.bytes - block.sent_bytes;
  if (!task.cut) {
    const size_t elements = std::min(task.chunk_elements, paced_bytes_ / task.element_bytes);
    bytes = std::min(bytes, elements * task.element_bytes);
  }
  Chunk chunk{.byte_offset = block.first * task.element_bytes + block.sent_bytes,
              .count = task.cut ? block.extent.count : bytes / task.element_bytes,
              .data = {block.buffer.get() + block.sent_bytes, bytes},
              .checksum = bytes == block.extent.bytes ? block.checksum : std::nullopt,
              .owner = blocks_.front()};
  block.sent_bytes += bytes;
  sent_bytes_ += bytes;
  last_chunk_bytes_ = bytes;
  if (block.sent_bytes == block.extent.bytes) blocks_.pop_front();
  chunk.last = fully_begun_ && blocks_.empty();
  return chunk;
}

void BlockQueue::Pace(Clock::duration taken, Clock::duration target) {
  if (taken > target) {
    const auto fitting = static_cast<size_t>(last_chunk_bytes_ / (taken / target + 1));
    paced_bytes_ = std::max(std::bit_floor(fitting), kSmallBlockBytes);
  } else if (taken < target / 4) {
    paced_bytes_ = std::min(2 * paced_bytes_, kMaxBlockBytes);
  }
}

}  // namespace tensorwell::server
