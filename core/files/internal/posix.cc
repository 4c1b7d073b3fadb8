#include "tensorwell/core/files/internal/posix.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

class LocalFile final : public ReadableFile {
 public:
  LocalFile(std::filesystem::path path, Descriptor descriptor, uint64_t size)
      : path_(std::move(path)), descriptor_(std::move(descriptor)), size_(size) {}

  const std::filesystem::path& path() const override { return path_; }
  uint64_t size() const override { return size_; }

  absl::Status Read(uint64_t offset, std::span<std::byte> out) const override {
    constexpr size_t kMaxReadBytes = size_t{1} << 30;  // Some systems refuse 2 GiB.
    while (!out.empty()) {
      const ssize_t count =
          ::pread(descriptor_.get(), out.data(), std::min(out.size(), kMaxReadBytes),
                  static_cast<off_t>(offset));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return FileError(errno, "read", path_);
      if (count == 0) {
        return absl::DataLossError(
            FormatText("%s is truncated: it ends before byte %d", QuotePath(path_), offset));
      }
      offset += count;
      out = out.subspan(count);
    }
    return absl::OkStatus();
  }

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  uint64_t size_;
};

}  // namespace

std::string QuotePath(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = 400;
  std::string_view text = path.native();
  std::string quoted = "\"";
  if (text.size() > kMaxBytes) {
    text.remove_prefix(text.size() - kMaxBytes);
    while (!text.empty() && (text.front() & 0xC0) == 0x80) text.remove_prefix(1);
    quoted += "...";
  }
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7F) {
      AppendText(&quoted, "\\x%02x", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + '"';
}

absl::Status FileError(int error_number, std::string_view action,
                       const std::filesystem::path& path) {
  const std::string message = FormatText("cannot %s %s: %s", action, QuotePath(path),
                                         std::generic_category().message(error_number));
  switch (error_number) {
    case ENOENT:
    case ENOTDIR:
      return absl::NotFoundError(message);
    case EACCES:
    case EPERM:
    case EROFS:
      return absl::PermissionDeniedError(message);
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return absl::ResourceExhaustedError(message);
    case EBUSY:
    case ESTALE:  // Another machine replaced the file.
      return absl::UnavailableError(message);
    case EINTR:
      return absl::CancelledError(message);
    default:
      return absl::FailedPreconditionError(message);
  }
}

bool IsUrl(const std::filesystem::path& given) {
  const std::string_view path = given.native();
  const std::string_view scheme = path.substr(0, path.find(":/"));
  if (scheme.size() == path.size() || !absl::ascii_isalpha(path.front())) return false;
  // Path libraries make "s3:/bucket" of "s3://bucket".
  for (const char* known : {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"}) {
    if (scheme == known) return true;
  }
  return path.substr(scheme.size()).starts_with("://") && scheme.find('/') == std::string::npos;
}

absl::Status CheckPath(const std::filesystem::path& path) {
  if (path.empty()) return Invalid("the path is empty; give a name");
  if (path.native().find('\0') != std::string::npos) {
    return Invalid("the path %s has a NUL character; remove it", QuotePath(path));
  }
  if (IsUrl(path)) {
    return Invalid(
        "%s is a URL, but this takes a path. Python's write_dataset(plan, \"s3://bucket/x\"), "
        "open_dataset and Plan.save take URLs, as text; or mount the bucket, and give its path",
        QuotePath(path));
  }
  return absl::OkStatus();
}

Descriptor::~Descriptor() { Close(); }

int Descriptor::Close() { return !valid() || ::close(std::exchange(fd_, -1)) == 0 ? 0 : errno; }

absl::StatusOr<std::shared_ptr<const ReadableFile>> OpenReadable(
    const std::filesystem::path& path) {
  TW_RETURN_IF_ERROR(CheckPath(path));
  Descriptor descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!descriptor.valid() && path == "-") {
    return absl::NotFoundError(
        R"(cannot read "-": a tensor cannot come from standard input; save it to a file)");
  }
  struct stat info = {};
  if (!descriptor.valid() || ::fstat(descriptor.get(), &info) != 0) {
    return FileError(errno, "read", path);
  }
  if (S_ISDIR(info.st_mode)) return Invalid("%s is a folder; name a file", QuotePath(path));
  if (!S_ISREG(info.st_mode)) {
    return Invalid("%s is a pipe or a device; save its contents to a file", QuotePath(path));
  }
  return std::make_shared<LocalFile>(path, std::move(descriptor), info.st_size);
}

}  // namespace tensorwell::internal
