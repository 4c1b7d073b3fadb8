#include "tensorwell/core/files/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/internal/untyped.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

// Small enough to stay in cache, whatever the size of the source's chunks.
constexpr size_t kBufferBytes = size_t{256} << 10;

using OpenedFile = absl::StatusOr<std::shared_ptr<const ReadableFile>>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Exact for integers that a double cannot tell apart.
double Distance(const Number& a, const Number& b) {
  const std::optional<absl::int128> whole_a = a.ToInteger();
  const std::optional<absl::int128> whole_b = b.ToInteger();
  if (whole_a && whole_b) return std::abs(Number(*whole_a - *whole_b).ToDouble());
  const double x = a.ToDouble();
  const double y = b.ToDouble();
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  return std::isfinite(x) && std::isfinite(y) ? std::abs(x - y) : kInfinity;
}

struct Deviation {
  double error = 0;
  double expected_magnitude = 0;
};

Deviation Measure(DType dtype, const std::byte* found, const std::byte* expected) {
  if (dtype.is_string()) return {.error = kInfinity};
  Deviation deviation;
  for (size_t part = 0; part < dtype.scalar_count(); ++part) {
    const Number wanted = LoadPart(dtype, expected, part);
    deviation.error = std::hypot(deviation.error, Distance(LoadPart(dtype, found, part), wanted));
    deviation.expected_magnitude = std::hypot(deviation.expected_magnitude, wanted.ToDouble());
  }
  return deviation;
}

// Counts the elements that are unequal or outside a tolerance, and keeps the worst.
struct ToleranceTally {
  struct Element {
    uint64_t index = 0;
    bool outside = false;
    double error = -1;
    std::vector<std::byte> found = {};
    std::vector<std::byte> expected = {};
  };

  // Both hold the same elements, from `first` on.
  void Add(uint64_t first, std::span<const std::byte> found, std::span<const std::byte> expected) {
    const internal::DefaultFloatEnvironment environment;
    const size_t size = dtype.size();
    for (size_t at = 0; at < found.size(); at += size) {
      if (std::memcmp(&found[at], &expected[at], size) == 0) continue;
      const auto [error, magnitude] = Measure(dtype, &found[at], &expected[at]);
      const bool outside =
          error != 0 &&
          !(error < kInfinity && error <= tolerance.absolute + tolerance.relative * magnitude);
      ++unequal_count;
      outside_count += outside ? 1 : 0;
      if (std::pair(outside, error) <= std::pair(worst.outside, worst.error)) continue;
      worst = {.index = first + at / size,
               .outside = outside,
               .error = error,
               .found = {&found[at], &found[at] + size},
               .expected = {&expected[at], &expected[at] + size}};
    }
  }

  DType dtype;
  Tolerance tolerance;
  uint64_t unequal_count = 0;
  uint64_t outside_count = 0;
  // Only if some element is unequal. One outside the tolerance is worse than any inside.
  Element worst = {};
};

class Comparison {
 public:
  // If there is a `tally`, unequal values are added to it, and are not reported as a difference.
  Comparison(const TensorInfo& expected, const Window& window, uint64_t data_bytes,
             ToleranceTally* tally = nullptr)
      : expected_(expected),
        window_(window),
        element_bytes_(expected.dtype.size()),
        data_bytes_(data_bytes),
        tally_(tally) {}

  absl::StatusOr<std::optional<Difference>> Run(const OpenedFile& opened, FileFormat format,
                                                const ChunkSource& source) {
    if (absl::IsNotFound(opened.status())) return From(0, Difference::kMissing, "no such file");
    if (absl::IsInvalidArgument(opened.status())) {
      return From(0, Difference::kHeader, std::string(opened.status().message()));
    }
    TW_RETURN_IF_ERROR(opened.status());
    absl::StatusOr<TensorFile> file = format == FileFormat::kRaw
                                          ? TensorFile(*opened, {.dtype = expected_.dtype,
                                                                 .element_bytes = element_bytes_,
                                                                 .shape = expected_.shape,
                                                                 .data_bytes = data_bytes_,
                                                                 .file_bytes = data_bytes_})
                                          : TensorFile::OpenAs(*opened, format, expected_.name);
    if (absl::IsInvalidArgument(file.status())) return Unreadable(**opened, format, file.status());
    TW_RETURN_IF_ERROR(file.status());
    return Run(*file, source, /*checks_length=*/true);
  }

  absl::StatusOr<std::optional<Difference>> Run(TensorFile& file, const ChunkSource& source,
                                                bool checks_length) {
    const FileHeader& header = file.header();
    if (!internal::MayHold(header, expected_.dtype) || header.shape != expected_.shape) {
      const std::string type = header.dtype ? header.dtype->name() : Quote(header.type_text);
      return From(0, Difference::kHeader,
                  FormatText("it holds %s%s, but should hold %s%s", type, FormatShape(header.shape),
                             expected_.dtype.name(), FormatShape(expected_.shape)));
    }
    return CompareData(file, source, checks_length);
  }

  Difference WrongValue(uint64_t index, std::span<const std::byte> found,
                        std::span<const std::byte> wanted) const {
    Difference difference = At(index, Difference::kValue);
    difference.found = FormatElement(expected_.dtype, found.data());
    difference.expected = FormatElement(expected_.dtype, wanted.data());
    if (difference.found == difference.expected) {  // As for a bool whose byte is 3.
      difference.found += " with other bits";
    }
    difference.message = FormatText("element %s is %s, but should be %s",
                                    FormatShape(difference.coordinates.value_or(Shape())),
                                    difference.found, difference.expected);
    return difference;
  }

 private:
  // A difference that starts at element `index`, if there is such an element.
  Difference At(uint64_t index, Difference::Kind kind) const {
    Difference difference{.kind = kind};
    if (index < data_bytes_ / element_bytes_) {
      difference.coordinates =
          window_.empty() ? Unravel(index, expected_.shape) : TensorCoordinates(window_, index);
    }
    return difference;
  }

  Difference From(uint64_t index, Difference::Kind kind, std::string reason) const {
    Difference difference = At(index, kind);
    difference.message = std::move(reason);
    if (difference.coordinates) {
      difference.message += "; the first bad element is " + FormatShape(*difference.coordinates);
    }
    return difference;
  }

  Difference Truncated(uint64_t index, uint64_t size, uint64_t wanted) const {
    return From(index, Difference::kShort,
                FormatText("it is truncated, at %d of %d bytes", size, wanted));
  }

  Difference Unreadable(const ReadableFile& file, FileFormat format,
                        const absl::Status& status) const {
    const absl::StatusOr<std::string> header = EncodeHeader(format, expected_);
    if (header.ok() && file.size() < header->size()) {
      return Truncated(0, file.size(), header->size() + data_bytes_);
    }
    std::string reason(status.message());
    const std::string prefix = internal::QuotePath(file.path()) + ": ";
    if (reason.starts_with(prefix)) reason.erase(0, prefix.size());
    return From(0, Difference::kHeader, std::move(reason));
  }

  absl::StatusOr<std::optional<Difference>> CompareData(TensorFile& file, const ChunkSource& source,
                                                        bool checks_length) {
    const FileHeader& header = file.header();
    const uint64_t stored_bytes = file.size() - std::min(file.size(), header.data_offset);
    const uint64_t stored_count = std::min(stored_bytes, data_bytes_) / element_bytes_;
    const bool truncated = file.size() < header.file_bytes;
    if (truncated && header.fortran_order) {
      // A truncated Fortran-order file lacks part of every row, so name the first element that is
      // missing in the file's own order.
      return Truncated(RowMajorIndex(stored_count), file.size(), header.file_bytes);
    }

    buffer_.resize(std::min<uint64_t>(
        data_bytes_, ElementsPerChunk(kBufferBytes, expected_.dtype) * element_bytes_));
    std::optional<Difference> difference;
    const absl::Status status = VisitExactly(
        source, data_bytes_, [&](uint64_t offset, std::span<const std::byte> data) -> absl::Status {
          const uint64_t first = offset / element_bytes_;
          const size_t stored =
              std::min<uint64_t>(data.size(), (stored_count - first) * element_bytes_);
          TW_ASSIGN_OR_RETURN(difference, CompareChunk(file, first, data.first(stored)));
          if (!difference && stored < data.size()) {
            difference = Truncated(stored_count, file.size(), header.file_bytes);
          }
          return difference ? absl::AbortedError("the file differs") : absl::OkStatus();
        });
    if (difference) return difference;
    TW_RETURN_IF_ERROR(status);
    if (!checks_length) return std::nullopt;
    if (truncated) return Truncated(stored_count, file.size(), header.file_bytes);
    if (file.size() == header.file_bytes) return std::nullopt;
    return From(
        stored_count, Difference::kLong,
        FormatText("it is too long, at %d bytes instead of %d", file.size(), header.file_bytes));
  }

  absl::StatusOr<std::optional<Difference>> CompareChunk(TensorFile& file, uint64_t first,
                                                         std::span<const std::byte> wanted) {
    while (!wanted.empty()) {
      const auto found = std::span(buffer_).first(std::min(buffer_.size(), wanted.size()));
      TW_RETURN_IF_ERROR(file.Read(first, found));
      const bool equal = std::memcmp(found.data(), wanted.data(), found.size()) == 0;
      if (!equal && tally_ != nullptr) {
        tally_->Add(first, found, wanted.first(found.size()));
      } else if (!equal) {
        const size_t index =
            (std::ranges::mismatch(found, wanted).in1 - found.begin()) / element_bytes_;
        return WrongValue(first + index, found.subspan(index * element_bytes_, element_bytes_),
                          wanted.subspan(index * element_bytes_, element_bytes_));
      }
      first += found.size() / element_bytes_;
      wanted = wanted.subspan(found.size());
    }
    return std::nullopt;
  }

  uint64_t RowMajorIndex(uint64_t column_major_index) const {
    uint64_t index = 0;
    for (const uint64_t size : expected_.shape) {
      index = index * size + column_major_index % size;
      column_major_index /= size;
    }
    return index;
  }

  const TensorInfo& expected_;
  const Window& window_;
  const size_t element_bytes_;
  const uint64_t data_bytes_;
  ToleranceTally* const tally_;
  std::vector<std::byte> buffer_;
};

// `run` is given a Comparison, and must return the result of calling its Run().
template <class Run>
absl::StatusOr<Closeness> CompareWithin(const std::optional<Tolerance>& tolerance,
                                        const TensorInfo& expected, const Window& window, Run run) {
  TW_ASSIGN_OR_RETURN(const uint64_t data_bytes, CountBytes(expected.shape, expected.dtype.size()));
  ToleranceTally tally{expected.dtype, tolerance.value_or(Tolerance())};
  Comparison comparison(expected, window, data_bytes, tolerance ? &tally : nullptr);
  Closeness closeness;
  TW_ASSIGN_OR_RETURN(closeness.difference, run(comparison));
  closeness.unequal_count = tally.unequal_count;
  closeness.outside_count = tally.outside_count;
  if (tally.unequal_count == 0) return closeness;

  const auto& [index, outside, error, found, wanted] = tally.worst;
  Difference worst = comparison.WrongValue(index, found, wanted);
  closeness.worst_error = error;
  closeness.worst_coordinates = worst.coordinates.value_or(Shape());
  if (outside && !closeness.difference) {
    worst.message =
        FormatText("%d of %d elements %s outside the tolerance; the worst is off by %.3g: %s",
                   tally.outside_count, data_bytes / expected.dtype.size(),
                   tally.outside_count == 1 ? "is" : "are", error, worst.message);
    closeness.difference = std::move(worst);
  }
  return closeness;
}

}  // namespace

absl::StatusOr<std::optional<Difference>> CompareFile(const std::filesystem::path& path,
                                                      FileFormat format, const TensorInfo& expected,
                                                      const ChunkSource& source,
                                                      const Window& window) {
  return CompareOpenFile(internal::OpenReadable(path), format, expected, source, window);
}

absl::StatusOr<std::optional<Difference>> CompareOpenFile(const OpenedFile& file, FileFormat format,
                                                          const TensorInfo& expected,
                                                          const ChunkSource& source,
                                                          const Window& window) {
  TW_ASSIGN_OR_RETURN(const uint64_t data_bytes, CountBytes(expected.shape, expected.dtype.size()));
  return Comparison(expected, window, data_bytes).Run(file, format, source);
}

absl::StatusOr<Closeness> CompareFileWithin(const Tolerance& tolerance,
                                            const std::filesystem::path& path, FileFormat format,
                                            const TensorInfo& expected, const ChunkSource& source,
                                            const Window& window) {
  return CompareWithin(tolerance, expected, window, [&](Comparison& comparison) {
    return comparison.Run(internal::OpenReadable(path), format, source);
  });
}

absl::StatusOr<Closeness> CompareTensor(const std::optional<Tolerance>& tolerance, TensorFile& file,
                                        const TensorInfo& expected, const ChunkSource& source,
                                        const Window& window) {
  const FileHeader& header = file.header();
  const bool is_last = header.data_offset + header.data_bytes == header.file_bytes;
  return CompareWithin(tolerance, expected, window, [&](Comparison& comparison) {
    return comparison.Run(file, source, is_last);
  });
}

}  // namespace tensorwell
