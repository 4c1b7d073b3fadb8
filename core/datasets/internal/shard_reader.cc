#include "tensorwell/core/datasets/internal/shard_reader.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

// These bound the memory that tiny shards take, and their headers.
constexpr size_t kMaxCheckedShards = size_t{1} << 17;
constexpr size_t kMaxShardsInCall = 256;

constexpr std::string_view kRepairAdvice = "writing the dataset again with repair mends it";

}  // namespace

class ShardReader::TensorBytes final : public StoredBytes {
 public:
  TensorBytes(std::shared_ptr<const ShardReader> reader, const PlannedTensor& tensor)
      : reader_(std::move(reader)), tensor_(tensor) {}

  Access access() const override {
    Access access = reader_->store_->IsRemote() ? kNetwork : kDisk;
    // No read may touch a shard that it does not need.
    access.gap_bytes = std::min(access.gap_bytes, FullShardBytes(tensor_) - 1);
    return access;
  }

  absl::Status Read(std::span<const ByteRange> ranges) const override {
    return reader_->Read(tensor_, ranges);
  }

 private:
  const std::shared_ptr<const ShardReader> reader_;
  const PlannedTensor& tensor_;
};

ShardReader::ShardReader(Plan plan, std::shared_ptr<Store> store)
    : plan_(std::move(plan)), store_(std::move(store)) {}

std::shared_ptr<const StoredBytes> ShardReader::BytesOf(const PlannedTensor& tensor) const {
  return std::make_shared<TensorBytes>(shared_from_this(), tensor);
}

absl::Status ShardReader::Read(const PlannedTensor& tensor,
                               std::span<const ByteRange> ranges) const {
  std::deque<Touched> shards;
  std::vector<FileRange> reads;
  const auto finish_shard = [&] {
    Touched& shard = shards.back();
    if (reads.back().offset + reads.back().out.size() == shard.place->file_bytes) return;
    reads.push_back({shard.place->path, shard.place->file_bytes - 1, {&shard.last_byte, 1}});
  };
  const auto read_all = [&]() -> absl::Status {
    absl::Status status = store_->ReadRanges(reads);
    for (const Touched& shard : shards) {
      TW_RETURN_IF_ERROR(status.ok() ? CheckHeader(shard) : CheckSize(*shard.place));
    }
    reads.clear();
    shards.clear();
    return status;
  };

  const uint64_t shard_bytes = FullShardBytes(tensor);
  const auto place_in_shard = &tensor - TensorsIn(plan_.resolved(), tensor.first_shard).data();
  for (auto [offset, out] : ranges) {
    while (!out.empty()) {
      const uint64_t index = tensor.first_shard + offset / shard_bytes;
      if (shards.empty() || shards.back().index != index) {
        if (!shards.empty()) finish_shard();
        if (shards.size() == kMaxShardsInCall) TW_RETURN_IF_ERROR(read_all());
        TW_ASSIGN_OR_RETURN(shards.emplace_back(), Touch(index));
        const auto header = std::as_writable_bytes(std::span(shards.back().found_header));
        if (!header.empty()) reads.push_back({shards.back().place->path, 0, header});
      }
      const ShardPlace& place = *shards.back().place;
      const uint64_t within = offset % shard_bytes;
      const size_t count = std::min<uint64_t>(out.size(), shard_bytes - within);
      reads.push_back({place.path, place.data_offsets[place_in_shard] + within, out.first(count)});
      offset += count;
      out = out.subspan(count);
    }
  }
  finish_shard();
  return read_all();
}

absl::StatusOr<ShardReader::Touched> ShardReader::Touch(uint64_t index) const {
  {
    auto& [mutex, places] = checked_.Get();
    const std::lock_guard lock(mutex);
    if (const auto found = places.find(index); found != places.end()) {
      return Touched{index, found->second};
    }
  }
  TW_ASSIGN_OR_RETURN(PlannedFile file, ShardFile(plan_.resolved(), index));
  auto place = std::make_shared<ShardPlace>(ShardPlace{file.path, file.size()});
  place->data_offsets.resize(file.pieces.size());
  const PlannedTensor* first = TensorsIn(plan_.resolved(), index).data();
  uint64_t offset = file.header.size();
  for (const Piece& piece : file.pieces) {
    place->data_offsets[piece.tensor - first] = offset;
    offset += piece.byte_size;
  }
  std::string room(file.header.size(), '\0');
  return Touched{index, std::move(place), std::move(file.header), std::move(room)};
}

absl::Status ShardReader::CheckHeader(const Touched& shard) const {
  if (shard.header.empty()) return absl::OkStatus();
  if (shard.found_header != shard.header) {
    return absl::DataLossError(FormatText("shard %s has the wrong header; %s",
                                          QuotePath(store_->location() / shard.place->path),
                                          kRepairAdvice));
  }
  auto& [mutex, places] = checked_.Get();
  const std::lock_guard lock(mutex);
  if (places.size() == kMaxCheckedShards) places.clear();
  places.emplace(shard.index, shard.place);
  return absl::OkStatus();
}

// Stores report a read past the end in many ways, so the size tells what went wrong.
absl::Status ShardReader::CheckSize(const ShardPlace& place) const {
  const absl::StatusOr<uint64_t> size = store_->Stat(place.path);
  const std::string path = QuotePath(store_->location() / place.path);
  if (absl::IsNotFound(size.status())) {
    return absl::NotFoundError(FormatText("shard %s is missing; %s", path, kRepairAdvice));
  }
  if (!size.ok() || *size >= place.file_bytes) return size.status();
  return absl::DataLossError(FormatText("shard %s is short: it has %d of its %d bytes; %s", path,
                                        *size, place.file_bytes, kRepairAdvice));
}

}  // namespace tensorwell::internal
