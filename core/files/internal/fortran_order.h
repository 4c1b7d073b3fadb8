#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/files/readable_file.h"

namespace tensorwell::internal {

// Reads a column-major array in row-major order, in bounded memory. It transposes one band at a
// time: consecutive row-major elements that make up a box, and so lie in regular runs in the file.
class FortranOrderReader {
 public:
  static constexpr size_t kDefaultBandBytes = size_t{32} << 20;

  // `file` must outlive it. The array must have an axis, and at least one byte.
  FortranOrderReader(const ReadableFile& file, const FileHeader& header,
                     size_t band_bytes = kDefaultBandBytes);

  // `out` holds whole elements, all inside the array.
  absl::Status Read(uint64_t first, std::span<std::byte> out);

 private:
  struct Axis {
    uint64_t size;
    uint64_t file_stride;  // In elements, as is the next.
    uint64_t row_major_stride;
  };

  absl::Status LoadBandAround(uint64_t index);

  // The bytes of the file's element `index`. A miss reads up to `read_count` elements from there.
  absl::StatusOr<const std::byte*> Fetch(uint64_t index, uint64_t read_count);

  const ReadableFile& file_;
  const uint64_t data_offset_;
  const size_t element_bytes_;
  const uint64_t element_count_;
  std::vector<Axis> axes_;

  // A band fixes the axes before this one, takes some of its indices, and all of the later axes.
  size_t cut_axis_ = 0;
  uint64_t indices_per_band_ = 1;

  std::vector<std::byte> band_;
  uint64_t band_first_ = 0;
  uint64_t band_count_ = 0;

  std::vector<std::byte> buffer_;
  uint64_t buffer_first_ = 0;
  uint64_t buffer_count_ = 0;
};

}  // namespace tensorwell::internal
