#include "tensorwell/core/datasets/internal/shard_finder.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string>

#include "tensorwell/core/datasets/internal/layout.h"
#include "tensorwell/core/datasets/internal/tensor_reading.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr uint64_t kMaxShards = uint64_t{1} << 20;
constexpr uint64_t kMaxWork = uint64_t{1} << 34;  // A few seconds.
constexpr uint64_t kSampleBytes = 64;
constexpr size_t kMaxCandidates = 8;

// Room for the first elements of a shard.
std::string SampleBuffer(size_t element_bytes, uint64_t byte_size) {
  return std::string(
      std::min(byte_size,
               std::max<uint64_t>(element_bytes, kSampleBytes / element_bytes * element_bytes)),
      0);
}

// It leaves out the dtype, since a .npy file records some dtypes only as bytes.
size_t Fingerprint(size_t element_bytes, const Shape& shape, const std::string& sample) {
  return std::hash<std::string>()(std::to_string(element_bytes) + FormatShape(shape) + sample);
}

absl::StatusOr<size_t> FingerprintOfHeader(const ReadableFile& file) {
  TW_ASSIGN_OR_RETURN(const std::string preamble, file.ReadStart(kPreambleBytes));
  TW_ASSIGN_OR_RETURN(const uint64_t length, SafetensorsHeaderBytes(preamble));
  TW_ASSIGN_OR_RETURN(const std::string header, file.ReadStart(length));
  return std::hash<std::string>()(header);
}

absl::StatusOr<size_t> FingerprintOfRows(const std::shared_ptr<const ReadableFile>& file,
                                         FileFormat format) {
  TW_ASSIGN_OR_RETURN(TensorFile tensor, TensorFile::OpenAs(file, format));
  const FileHeader& header = tensor.header();
  if (header.element_bytes == 0 || header.element_bytes > DType::kMaxStringBytes) {
    return Invalid("no dtype has elements of this size");
  }
  std::string sample = SampleBuffer(header.element_bytes, header.data_bytes);
  TW_RETURN_IF_ERROR(tensor.Read(0, std::as_writable_bytes(std::span(sample))));
  return Fingerprint(header.element_bytes, header.shape, sample);
}

}  // namespace

ShardFinder::ShardFinder(const ResolvedPlan& plan, uint64_t center,
                         const Cancellation* cancellation)
    : plan_(plan) {
  const uint64_t count = std::min(plan.shard_count, kMaxShards);
  const uint64_t first = std::min(center - std::min(center, count / 2), plan.shard_count - count);
  if (plan.format == DatasetFormat::kCheckpoint) {
    for (uint64_t i = first; i < first + count; ++i) {
      const absl::StatusOr<PlannedFile> file = ShardFile(plan, i);
      if (file.ok()) index_.emplace_back(std::hash<std::string>()(file->header), i);
    }
    std::ranges::sort(index_);
    return;
  }
  uint64_t work_left = kMaxWork;
  for (const PlannedTensor& tensor : plan.tensors) {
    const absl::StatusOr<Reader> reader = OpenWithOwnCaches(tensor.generator);
    if (!reader.ok()) continue;
    const DType dtype = reader->dtype();
    const uint64_t end = std::min(first + count, tensor.first_shard + tensor.shard_count);
    for (uint64_t i = std::max(first, tensor.first_shard); i < end; ++i) {
      const Shard shard = ShardAt(plan, i);
      std::string sample = SampleBuffer(dtype.size(), shard.byte_size);
      const uint64_t work = reader->cost({shard.range.first, sample.size() / dtype.size()}).work;
      if (work > work_left || IsCancelled(cancellation)) break;
      work_left -= work;
      const auto out = std::as_writable_bytes(std::span(sample));
      if (!reader->Fill(shard.range.first, out, cancellation).ok()) break;
      index_.emplace_back(Fingerprint(dtype.size(), WindowShape(shard.window), sample), i);
    }
  }
  std::ranges::sort(index_);
}

std::vector<uint64_t> ShardFinder::CandidatesFor(
    const std::shared_ptr<const ReadableFile>& file) const {
  const absl::StatusOr<size_t> wanted = plan_.format == DatasetFormat::kCheckpoint
                                            ? FingerprintOfHeader(*file)
                                            : FingerprintOfRows(file, plan_.file_format());
  if (!wanted.ok()) return {};
  std::vector<uint64_t> candidates;
  for (const auto& [fingerprint, shard] :
       std::ranges::equal_range(index_, *wanted, {}, &std::pair<size_t, uint64_t>::first)) {
    if (candidates.size() == kMaxCandidates) break;
    candidates.push_back(shard);
  }
  return candidates;
}

}  // namespace tensorwell::internal
