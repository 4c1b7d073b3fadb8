#include "tensorwell/core/files/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "tensorwell/core/files/internal/fortran_order.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using internal::OpenReadable;
using internal::QuotePath;

absl::StatusOr<FileFormat> FormatOfContents(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const auto file, OpenReadable(path));
  TW_ASSIGN_OR_RETURN(const std::string preamble, file->ReadStart(kPreambleBytes));
  if (preamble.starts_with(kNpyMagic)) return FileFormat::kNpy;
  // An archive is not raw data, and the .npy parser says what to do with one.
  if (path.extension() == ".npz" && preamble.starts_with("PK\3\4")) return FileFormat::kNpy;
  return SafetensorsHeaderBytes(preamble).ok() ? FileFormat::kSafetensors : FileFormat::kRaw;
}

absl::StatusOr<std::string> ReadHeader(const ReadableFile& file, FileFormat format) {
  const bool npy = format == FileFormat::kNpy;
  TW_ASSIGN_OR_RETURN(const std::string preamble, file.ReadStart(kPreambleBytes));
  const absl::StatusOr<uint64_t> length =
      npy ? NpyHeaderBytes(preamble) : SafetensorsHeaderBytes(preamble);
  if (!length.ok()) return Annotate(length.status(), QuotePath(file.path()));
  return file.ReadStart(std::max<uint64_t>(*length, kPreambleBytes));
}

template <size_t kBytes>
void ReverseEach(std::span<std::byte> data) {
  for (size_t i = 0; i < data.size(); i += kBytes) std::ranges::reverse(data.subspan(i, kBytes));
}

}  // namespace

absl::StatusOr<std::string> ReadableFile::ReadStart(uint64_t count) const {
  std::string bytes(std::min(count, size()), '\0');
  TW_RETURN_IF_ERROR(Read(0, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

struct TensorFile::State {
  State(std::shared_ptr<const ReadableFile> opened, FileHeader parsed)
      : file(std::move(opened)), header(std::move(parsed)) {}

  std::shared_ptr<const ReadableFile> file;
  FileHeader header;
  std::optional<internal::FortranOrderReader> fortran_reader;  // Made by the first read.
};

absl::StatusOr<TensorFile> TensorFile::Open(const std::filesystem::path& path,
                                            std::string_view name) {
  TW_ASSIGN_OR_RETURN(FileFormat format, FormatOfContents(path));
  if (format == FileFormat::kRaw) {  // Let a parser explain what is wrong with it.
    format = FormatForExtension(path.extension().native()).value_or(format);
  }
  return OpenAs(path, format, name);
}

absl::StatusOr<TensorFile> TensorFile::OpenNamed(const std::filesystem::path& path,
                                                 std::string_view name) {
  TW_ASSIGN_OR_RETURN(TensorFile file, Open(path, name));
  if (file.header().format != FileFormat::kSafetensors) {
    return Invalid("%s is a .npy file, whose one tensor has no name; leave out %s", QuotePath(path),
                   Quote(name));
  }
  if (file.header().name == name) return file;
  return Invalid("%s has no tensor called %s; it has %s", QuotePath(path), Quote(name),
                 Quote(file.header().name));
}

absl::StatusOr<TensorFile> TensorFile::OpenAs(const std::filesystem::path& path, FileFormat format,
                                              std::string_view name) {
  TW_ASSIGN_OR_RETURN(auto file, OpenReadable(path));
  return OpenAs(std::move(file), format, name);
}

absl::StatusOr<TensorFile> TensorFile::OpenAs(std::shared_ptr<const ReadableFile> file,
                                              FileFormat format, std::string_view name) {
  if (format == FileFormat::kRaw) {
    return Invalid("%s is neither a .npy nor a .safetensors file", QuotePath(file->path()));
  }
  TW_ASSIGN_OR_RETURN(const std::string bytes, ReadHeader(*file, format));
  absl::StatusOr<FileHeader> header =
      format == FileFormat::kNpy ? ParseNpyHeader(bytes) : ParseSafetensorsHeader(bytes, name);
  if (!header.ok()) return Annotate(header.status(), QuotePath(file->path()));
  return TensorFile(std::move(file), *std::move(header));
}

absl::StatusOr<std::vector<TensorFile>> TensorFile::OpenAll(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const auto file, OpenReadable(path));
  TW_ASSIGN_OR_RETURN(const std::string bytes, ReadHeader(*file, FileFormat::kSafetensors));
  absl::StatusOr<std::vector<FileHeader>> headers = ParseSafetensorsHeaders(bytes);
  if (!headers.ok()) return Annotate(headers.status(), QuotePath(path));
  std::vector<TensorFile> tensors;
  tensors.reserve(headers->size());
  for (FileHeader& header : *headers) tensors.emplace_back(file, std::move(header));
  return tensors;
}

TensorFile::TensorFile(std::shared_ptr<const ReadableFile> file, FileHeader header)
    : state_(std::make_unique<State>(std::move(file), std::move(header))) {}

TensorFile::TensorFile(TensorFile&&) noexcept = default;
TensorFile& TensorFile::operator=(TensorFile&&) noexcept = default;
TensorFile::~TensorFile() = default;

const std::filesystem::path& TensorFile::path() const { return state_->file->path(); }
const FileHeader& TensorFile::header() const { return state_->header; }
uint64_t TensorFile::size() const { return state_->file->size(); }

absl::Status TensorFile::CheckComplete() const {
  if (size() >= header().file_bytes) return absl::OkStatus();
  return Invalid("%s is truncated: it has %d bytes, and should have %d; write or copy it again",
                 QuotePath(path()), size(), header().file_bytes);
}

absl::Status TensorFile::ReadUnswapped(uint64_t first, std::span<std::byte> out) {
  if (out.empty()) return absl::OkStatus();
  const FileHeader& info = header();
  if (out.size() > info.data_bytes || out.size() % info.element_bytes != 0 ||
      first > (info.data_bytes - out.size()) / info.element_bytes) {
    return Invalid("%d bytes from element %d on are not whole elements of %s", out.size(), first,
                   QuotePath(path()));
  }
  if (!info.fortran_order || info.shape.size() < 2) {
    return state_->file->Read(info.data_offset + first * info.element_bytes, out);
  }
  TW_RETURN_IF_ERROR(CheckComplete());
  if (!state_->fortran_reader) state_->fortran_reader.emplace(*state_->file, info);
  return state_->fortran_reader->Read(first, out);
}

absl::Status TensorFile::Read(uint64_t first, std::span<std::byte> out) {
  TW_RETURN_IF_ERROR(ReadUnswapped(first, out));
  const std::optional<DType> dtype = header().dtype;
  const size_t swapped_bytes = dtype && header().big_endian ? dtype->scalar().size() : 0;
  if (swapped_bytes == 2) ReverseEach<2>(out);
  if (swapped_bytes == 4) ReverseEach<4>(out);
  if (swapped_bytes == 8) ReverseEach<8>(out);
  return absl::OkStatus();
}

absl::StatusOr<FileFormat> FormatForInput(const std::filesystem::path& path) {
  if (const auto format = FormatForExtension(path.extension().native())) return *format;
  return FormatOfContents(path);
}

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path, uint64_t max_bytes) {
  TW_RETURN_IF_ERROR(internal::CheckPath(path));
  const internal::Descriptor file(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                              : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return internal::FileError(errno, "read", path);
  std::string text;
  std::array<char, 16384> buffer;
  while (text.size() <= max_bytes) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count < 0) return internal::FileError(errno, "read", path);
    text.append(buffer.data(), count);
  }
  return Invalid("%s is larger than the limit of %s", QuotePath(path), FormatByteCount(max_bytes));
}

}  // namespace tensorwell
