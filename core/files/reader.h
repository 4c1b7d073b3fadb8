#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/files/readable_file.h"
#include "tensorwell/core/tensor.h"

namespace tensorwell {

// A tensor file open for reading. Errors name the path: contents that cannot be read as a tensor
// are INVALID_ARGUMENT, and a missing file is NOT_FOUND. Movable, but not thread-safe.
class TensorFile {
 public:
  // Opens a .npy or .safetensors file, whatever it is called. `name` picks among several tensors.
  // The data may be cut short: see CheckComplete().
  static absl::StatusOr<TensorFile> Open(const std::filesystem::path& path,
                                         std::string_view name = {});

  // As Open, refusing a file that has no tensor called `name`, even if it holds only one.
  static absl::StatusOr<TensorFile> OpenNamed(const std::filesystem::path& path,
                                              std::string_view name);

  // As Open, refusing a file of any format but `format`, which must not be raw.
  static absl::StatusOr<TensorFile> OpenAs(const std::filesystem::path& path, FileFormat format,
                                           std::string_view name = {});
  static absl::StatusOr<TensorFile> OpenAs(std::shared_ptr<const ReadableFile> file,
                                           FileFormat format, std::string_view name = {});

  // Every tensor of a .safetensors file, in the order of their data.
  static absl::StatusOr<std::vector<TensorFile>> OpenAll(const std::filesystem::path& path);

  // The tensor that `header` describes, whatever the file's own header says.
  TensorFile(std::shared_ptr<const ReadableFile> file, FileHeader header);

  TensorFile(TensorFile&&) noexcept;
  TensorFile& operator=(TensorFile&&) noexcept;
  ~TensorFile();

  const std::filesystem::path& path() const;
  const FileHeader& header() const;
  uint64_t size() const;  // Of the whole file, in bytes.

  // Refuses a truncated file.
  absl::Status CheckComplete() const;

  // Fills `out` with whole elements from `first` on, row-major and little-endian however the file
  // keeps them, in bounded memory. A Fortran-order file is quick only when read in order.
  absl::Status Read(uint64_t first, std::span<std::byte> out);

  // As Read, but in the file's own byte order.
  absl::Status ReadUnswapped(uint64_t first, std::span<std::byte> out);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

// A reader of a window of the file's tensor, as `dtype`, which is by default the file's own. Its
// generator has that dtype and the file's shape, and means nothing more.
absl::StatusOr<Reader> OpenWindow(TensorFile file, const Window& window = {},
                                  std::optional<DType> dtype = {});

// The format to read at `path`: by its extension, or else by its first bytes, or else raw.
absl::StatusOr<FileFormat> FormatForInput(const std::filesystem::path& path);

// Reads a whole .npy or .safetensors file into memory.
absl::StatusOr<Tensor> LoadTensor(const std::filesystem::path& path);

// The values of a tensor that has one real number in each element.
absl::StatusOr<ParameterTensor> ReadParameterTensor(TensorFile& file);

// The TensorLoader for `@file.npy`. Takes any bool, integer or real float dtype. "FILE:NAME" is one
// tensor of a .safetensors file, unless a file has that whole name.
absl::StatusOr<ParameterTensor> LoadParameterTensor(const std::string& path);

// That loader, for the text in the file at `path`: it looks for relative paths beside it.
TensorLoader LoaderBeside(const std::filesystem::path& path);

// All of a file or pipe, or of standard input for "-". Refuses more than `max_bytes`.
absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path, uint64_t max_bytes);

}  // namespace tensorwell
