#include "tensorwell/core/files/writer.h"

#include <string>

#include "tensorwell/core/status.h"

namespace tensorwell {

absl::Status VisitExactly(const ChunkSource& source, uint64_t data_bytes,
                          const ChunkVisitor& visitor) {
  uint64_t received = 0;
  const auto wrong_size = [&] {
    return absl::DataLossError(
        FormatText("the source gave %d bytes for a tensor of %d", received, data_bytes));
  };
  TW_RETURN_IF_ERROR(source([&](uint64_t /*byte_offset*/, std::span<const std::byte> data) {
    received += data.size();
    return received > data_bytes ? wrong_size() : visitor(received - data.size(), data);
  }));
  return received == data_bytes ? absl::OkStatus() : wrong_size();
}

absl::Status WriteFile(const std::filesystem::path& path, uint64_t size, const ChunkSource& source,
                       const OutputOptions& options) {
  OutputOptions sized = options;
  sized.expected_bytes = size;
  TW_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Open(path, sized));
  TW_RETURN_IF_ERROR(VisitExactly(
      source, size, [&file](uint64_t /*byte_offset*/, std::span<const std::byte> data) {
        return file.Append(data);
      }));
  return file.Commit();
}

absl::Status WriteTensorFile(const std::filesystem::path& path, FileFormat format,
                             const TensorInfo& info, const ChunkSource& source,
                             const OutputOptions& options) {
  TW_ASSIGN_OR_RETURN(const uint64_t data_bytes, CountBytes(info.shape, info.dtype.size()));
  TW_ASSIGN_OR_RETURN(const std::string header, EncodeHeader(format, info));
  const auto whole = [&](const ChunkVisitor& visitor) {
    TW_RETURN_IF_ERROR(visitor(0, std::as_bytes(std::span(header))));
    return VisitExactly(source, data_bytes, visitor);
  };
  return WriteFile(path, header.size() + data_bytes, whole, options);
}

}  // namespace tensorwell
