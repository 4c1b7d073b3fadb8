#include "tensorwell/core/files/internal/fortran_order.h"

#include <algorithm>
#include <cstring>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;

// Reading through a gap of up to this size costs less than another system call.
constexpr size_t kSmallGapBytes = 8192;

}  // namespace

FortranOrderReader::FortranOrderReader(const ReadableFile& file, const FileHeader& header,
                                       size_t band_bytes)
    : file_(file),
      data_offset_(header.data_offset),
      element_bytes_(header.element_bytes),
      element_count_(header.data_bytes / header.element_bytes),
      buffer_(std::max(kBufferBytes, element_bytes_)) {
  uint64_t file_stride = 1;
  for (const uint64_t size : header.shape) {
    axes_.push_back({size, file_stride, element_count_ / file_stride / size});
    file_stride *= size;
  }
  const uint64_t band_elements = std::max<uint64_t>(1, band_bytes / element_bytes_);
  while (axes_[cut_axis_].row_major_stride > band_elements) ++cut_axis_;
  indices_per_band_ = band_elements / axes_[cut_axis_].row_major_stride;
}

absl::Status FortranOrderReader::Read(uint64_t first, std::span<std::byte> out) {
  while (!out.empty()) {
    if (first - band_first_ >= band_count_) TW_RETURN_IF_ERROR(LoadBandAround(first));
    const uint64_t skipped = first - band_first_;
    const uint64_t count = std::min<uint64_t>(band_count_ - skipped, out.size() / element_bytes_);
    std::memcpy(out.data(), &band_[skipped * element_bytes_], count * element_bytes_);
    first += count;
    out = out.subspan(count * element_bytes_);
  }
  return absl::OkStatus();
}

absl::Status FortranOrderReader::LoadBandAround(uint64_t index) {
  const Axis& cut = axes_[cut_axis_];
  band_count_ = 0;
  band_first_ = index - index % cut.row_major_stride;
  const uint64_t run_count =
      std::min(indices_per_band_, cut.size - band_first_ / cut.row_major_stride % cut.size);
  band_.resize(run_count * cut.row_major_stride * element_bytes_);

  uint64_t in_file = 0;
  for (const Axis& axis : axes_) {
    in_file += band_first_ / axis.row_major_stride % axis.size * axis.file_stride;
  }
  const bool gaps_are_small =
      (cut.size - run_count + 1) * cut.file_stride * element_bytes_ <= kSmallGapBytes;
  const bool run_is_dense = cut.file_stride * element_bytes_ <= kSmallGapBytes;

  // One run along the cut axis for each index of the later axes, in the file's order.
  std::vector<uint64_t> position(axes_.size());
  uint64_t in_band = 0;
  for (uint64_t run = 0; run < cut.row_major_stride; ++run) {
    for (uint64_t i = 0; i < run_count; ++i) {
      const uint64_t rest_of_run = run_is_dense ? (run_count - 1 - i) * cut.file_stride + 1 : 1;
      TW_ASSIGN_OR_RETURN(
          const std::byte* element,
          Fetch(in_file + i * cut.file_stride, gaps_are_small ? element_count_ : rest_of_run));
      std::memcpy(&band_[(in_band + i * cut.row_major_stride) * element_bytes_], element,
                  element_bytes_);
    }
    for (size_t a = cut_axis_ + 1; a < axes_.size(); ++a) {
      const Axis& axis = axes_[a];
      in_file += axis.file_stride;
      in_band += axis.row_major_stride;
      if (++position[a] < axis.size) break;
      position[a] = 0;
      in_file -= axis.size * axis.file_stride;
      in_band -= axis.size * axis.row_major_stride;
    }
  }
  band_count_ = run_count * cut.row_major_stride;
  return absl::OkStatus();
}

absl::StatusOr<const std::byte*> FortranOrderReader::Fetch(uint64_t index, uint64_t read_count) {
  if (index - buffer_first_ >= buffer_count_) {
    const auto count =
        std::min<uint64_t>({read_count, element_count_ - index, buffer_.size() / element_bytes_});
    buffer_count_ = 0;
    TW_RETURN_IF_ERROR(file_.Read(data_offset_ + index * element_bytes_,
                                  std::span(buffer_).first(count * element_bytes_)));
    buffer_first_ = index;
    buffer_count_ = count;
  }
  return &buffer_[(index - buffer_first_) * element_bytes_];
}

}  // namespace tensorwell::internal
