#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/files/writer.h"

namespace tensorwell {

// The first way in which a file is not the tensor that it should be.
struct Difference {
  enum Kind {
    kMissing,
    kShort,   // It ends in its header, or is right as far as it goes.
    kHeader,  // Unreadable, or for another dtype or shape.
    kValue,
    kLong,  // Right, but with bytes after its end.
  };
  Kind kind = kMissing;

  // The first element that is wrong or absent, in the tensor's own coordinates. There is none if
  // the tensor is empty, or for kLong.
  std::optional<std::vector<int64_t>> coordinates = {};

  // For kValue, that element's values as text.
  std::string expected = {};
  std::string found = {};

  // One line, without the path: "element [3,7] is 0.5, but should be 0.25".
  std::string message = {};
};

// Compares the file, bit for bit and in constant memory, with the tensor that `expected` describes
// and `source` gives. It stops the source at the first difference. `window` is the resolved window
// that the file holds, for coordinates; without it they are the file's own.
//
// An empty result means that they are equal. An error means that it could not tell: the file could
// not be read, or the source failed.
absl::StatusOr<std::optional<Difference>> CompareFile(const std::filesystem::path& path,
                                                      FileFormat format, const TensorInfo& expected,
                                                      const ChunkSource& source,
                                                      const Window& window = {});

// As above, for a file that is open, or for the error that opening it gave.
absl::StatusOr<std::optional<Difference>> CompareOpenFile(
    const absl::StatusOr<std::shared_ptr<const ReadableFile>>& file, FileFormat format,
    const TensorInfo& expected, const ChunkSource& source, const Window& window = {});

// As in numpy.isclose, an element passes if |found - expected| <= absolute + relative * |expected|.
// NaN passes only for NaN, an infinity only for itself, and a string only if it is equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

struct Closeness {
  // Absent if the file passes. A kValue is for the worst element outside the tolerance.
  std::optional<Difference> difference = {};

  uint64_t unequal_count = 0;  // Elements with other bits, inside the tolerance or not.
  uint64_t outside_count = 0;

  // The greatest |found - expected|, among the elements outside the tolerance if there are any.
  double worst_error = 0;
  std::vector<int64_t> worst_coordinates = {};
};

// As CompareFile, but it lets values be close, and so goes through all of them.
absl::StatusOr<Closeness> CompareFileWithin(const Tolerance& tolerance,
                                            const std::filesystem::path& path, FileFormat format,
                                            const TensorInfo& expected, const ChunkSource& source,
                                            const Window& window = {});

// As above, or exactly if there is no tolerance, for one of a file's tensors. If a file has
// several, a wrong length is reported for only one: the tensor in which the file is cut short, or
// else the last.
absl::StatusOr<Closeness> CompareTensor(const std::optional<Tolerance>& tolerance, TensorFile& file,
                                        const TensorInfo& expected, const ChunkSource& source,
                                        const Window& window = {});

}  // namespace tensorwell
