#include "tensorwell/core/files/shuffle_npy.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/shuffle.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// From this size on, a system call for each row costs little beside copying it.
constexpr uint64_t kMinStreamedRowBytes = 4096;

}  // namespace

absl::StatusOr<std::vector<int64_t>> LoadIndices(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const Tensor tensor, LoadTensor(path));
  const DType dtype = tensor.dtype();
  if (!dtype.is_integer() || tensor.shape().size() != 1) {
    return Invalid("indices %s holds %s%s; give one axis of integers", internal::QuotePath(path),
                   dtype.name(), FormatShape(tensor.shape()));
  }
  std::vector<int64_t> indices(tensor.element_count());
  for (size_t i = 0; i < indices.size(); ++i) {
    const Number index = LoadScalar(dtype, &tensor.bytes()[i * dtype.size()]);
    const std::optional<absl::int128> whole = index.ToInteger();
    if (!whole || *whole > std::numeric_limits<int64_t>::max()) {
      return Invalid("indices[%d] is %s, which is not a row; give a permutation", i,
                     index.ToString());
    }
    indices[i] = static_cast<int64_t>(*whole);
  }
  return indices;
}

absl::Status AppendIndices(std::span<const int64_t> indices, OutputFile& out) {
  TW_ASSIGN_OR_RETURN(const std::string header,
                      EncodeHeader(FileFormat::kNpy, {DType::kInt64, {std::ssize(indices)}}));
  TW_RETURN_IF_ERROR(out.Append(std::as_bytes(std::span(header))));
  return out.Append(std::as_bytes(indices));
}

absl::Status AppendShuffled(TensorFile& in, std::span<const int64_t> indices, OutputFile& out,
                            const std::function<void(uint64_t)>& on_progress) {
  const FileHeader& header = in.header();
  if (header.format != FileFormat::kNpy) return Invalid("the input is not a .npy file");
  TW_RETURN_IF_ERROR(in.CheckComplete());
  TW_ASSIGN_OR_RETURN(const uint64_t row_count, CountRows(header.shape));
  TW_RETURN_IF_ERROR(CheckPermutation(indices, row_count));
  const std::string header_bytes = EncodeNpyHeader(header.type_text, header.shape);
  TW_RETURN_IF_ERROR(out.Append(std::as_bytes(std::span(header_bytes))));
  if (header.data_bytes == 0) return absl::OkStatus();

  const uint64_t row_bytes = header.data_bytes / row_count;
  std::optional<Tensor> whole;
  if (header.fortran_order || row_bytes < kMinStreamedRowBytes) {
    TW_ASSIGN_OR_RETURN(whole,
                        Tensor::Allocate(DType::kUint8, {static_cast<int64_t>(header.data_bytes)}));
    TW_RETURN_IF_ERROR(in.ReadUnswapped(0, whole->bytes()));
  }

  // Pieces are whole elements, and may span rows or be parts of one.
  const size_t element_bytes = header.element_bytes;
  std::vector<std::byte> buffer(std::max<size_t>(1, kDefaultChunkBytes / element_bytes) *
                                element_bytes);
  size_t filled = 0;
  uint64_t written = 0;
  for (const int64_t row : indices) {
    for (uint64_t offset = row * row_bytes, end = offset + row_bytes; offset < end;) {
      const auto piece = std::span(buffer).subspan(
          filled, std::min<uint64_t>(end - offset, buffer.size() - filled));
      if (whole) {
        std::memcpy(piece.data(), &whole->bytes()[offset], piece.size());
      } else {
        TW_RETURN_IF_ERROR(in.ReadUnswapped(offset / element_bytes, piece));
      }
      offset += piece.size();
      filled += piece.size();
      if (filled < buffer.size()) continue;
      TW_RETURN_IF_ERROR(out.Append(buffer));
      written += std::exchange(filled, 0);
      if (on_progress) on_progress(written);
    }
  }
  return out.Append(std::span(buffer).first(filled));
}

}  // namespace tensorwell
