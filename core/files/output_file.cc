#include "tensorwell/core/files/output_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <optional>
#include <random>
#include <string>
#include <system_error>
#include <utility>

#include "absl/numeric/int128.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/internal/read_back.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using internal::Descriptor;
using internal::FileError;

constexpr std::string_view kTemporaryPrefix = ".tensorwell-";
constexpr std::string_view kTemporarySuffix = ".tmp";
constexpr mode_t kNewFileMode = 0666;  // Less the umask.

// Also bounds how long a write goes without looking at its cancellation.
constexpr size_t kWritebackBytes = size_t{8} << 20;

// A temporary's name leaves out the file's own name, which may already be of the greatest length.
// It is random, because process ids repeat between containers that share a disk.
fs::path TemporaryPathIn(const fs::path& folder) {
  std::random_device random;
  return folder /
         FormatText("%s%08x%08x%s", kTemporaryPrefix, random(), random(), kTemporarySuffix);
}

// Returns an errno. A file system that cannot sync has nothing to wait for.
int Sync(int fd) {
  if (internal::SyncToDisk(fd) == 0 || internal::IsUnsupported(errno)) return 0;
  return errno;
}

absl::Status SyncFolder(const fs::path& folder) {
  const Descriptor descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!descriptor.valid() && errno == EACCES) return absl::OkStatus();  // A write-only folder.
  const int error = descriptor.valid() ? Sync(descriptor.get()) : errno;
  return error == 0 ? absl::OkStatus() : FileError(error, "sync", folder);
}

// Where a chain of symbolic links ends, whether or not a file is there. Absent if it passes through
// the name of an open file, as /dev/stdout does: a new file could not replace that one.
std::optional<fs::path> FollowLinks(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks; ++i) {
    if (internal::NamesOpenFile(path)) return {};
    std::error_code error;
    const fs::path next = fs::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / next;
  }
  return path;
}

// Gives `from` the name `to`, unless that is taken. Returns an errno.
int RenameIfAbsent(const fs::path& from, const fs::path& to) {
  if (::link(from.c_str(), to.c_str()) == 0) {
    ::unlink(from.c_str());
    return 0;
  }
  if (errno == EEXIST) return EEXIST;
  // Some file systems, such as FAT, SMB and mounted object stores, have no hard links.
  if (internal::RenameExclusively(from, to) == 0) return 0;
  if (errno == EEXIST || ::access(to.c_str(), F_OK) == 0) return EEXIST;
  return ::rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
}

}  // namespace

class OutputFile::State {
 public:
  State(fs::path path, const OutputOptions& options) : path_(std::move(path)), options_(options) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  absl::Status Open() {
    const bool overwrite = options_.existing == OutputOptions::kOverwrite;
    if (overwrite && path_ == "-") return Adopt(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));

    std::error_code error;
    target_ = fs::absolute(path_, error);
    if (error) return Failure(error.value());
    struct stat old = {};
    const bool exists = (overwrite ? ::stat : ::lstat)(target_.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) return Failure(errno);
    if (S_ISDIR(old.st_mode) || !target_.has_filename()) return Failure(EISDIR);
    if (!overwrite) return options_.in_place ? OpenInPlace(old) : OpenTemporary();

    const std::optional<fs::path> end = FollowLinks(target_);
    if (!end || (exists && !S_ISREG(old.st_mode))) {
      target_.clear();
      const int append = S_ISREG(old.st_mode) ? O_APPEND : 0;
      return Adopt(::open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | append));
    }
    target_ = *end;
    if (exists && ::faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0) {
      return Failure(errno);
    }
    if (options_.in_place) return OpenInPlace(old);
    TW_RETURN_IF_ERROR(OpenTemporary());
    if (exists) CopyPermissions(old);
    return absl::OkStatus();
  }

  absl::Status Append(std::span<const std::byte> data) {
    while (status_.ok() && !data.empty()) status_ = WriteSome(data);
    return status_;
  }

  absl::Status Commit() {
    TW_RETURN_IF_ERROR(status_);
    status_ = absl::FailedPreconditionError("the file is already closed");
    if (kept_bytes_ > size_ && ::ftruncate(descriptor_.get(), static_cast<off_t>(size_)) != 0) {
      return Failure(errno);
    }
    if (const int error = target_.empty() ? 0 : Sync(descriptor_.get())) return Failure(error);
    // On SMB a lock blocks readers, and the system may delay the close that would release it.
    if (!temporary_.empty()) ::flock(descriptor_.get(), LOCK_UN);
    if (const int error = descriptor_.Close()) return Failure(error);
    if (target_.empty()) return absl::OkStatus();
    if (read_back_) {
      TW_RETURN_IF_ERROR(read_back_->Check(internal::OpenReadable(target_), options_.cancellation));
      return SyncFolder(target_.parent_path());
    }
    TW_RETURN_IF_ERROR(CheckCancellation());
    const int error = temporary_.empty() ? PublishUnnamed() : PublishNamed();
    if (error != 0) return FailureToPublish(error);
    return SyncFolder(target_.parent_path());
  }

 private:
  absl::Status Failure(int error_number) const {
    if (error_number != EEXIST) return FileError(error_number, "write", path_);
    return absl::AlreadyExistsError(internal::QuotePath(path_) + " already exists");
  }

  absl::Status FailureToPublish(int error_number) const {
    // Mounts differ in how they say that they have no such operation.
    const bool is_unsupported = internal::IsUnsupported(error_number) || error_number == EPERM ||
                                error_number == EXDEV || error_number == EIO;
    if (!is_unsupported) return Failure(error_number);
    return absl::FailedPreconditionError(FormatText(
        "%s; if this is a mount that cannot rename files, as Mountpoint for S3 cannot, give "
        "--in-place (in_place in Python and C++)",
        FileError(error_number, "give the finished file its name", path_).message()));
  }

  absl::Status CheckCancellation() const {
    return IsCancelled(options_.cancellation) ? absl::CancelledError("cancelled")
                                              : absl::OkStatus();
  }

  absl::Status Adopt(int fd) {
    if (fd < 0) return Failure(errno);
    descriptor_ = Descriptor(fd);
    return absl::OkStatus();
  }

  absl::Status OpenInPlace(const struct stat& old) {
    // Check for room before the old file is lost, counting the room that it will free.
    TW_RETURN_IF_ERROR(CheckRoom(/*freed_bytes=*/old.st_size));
    // kReplaceName must not write through a link or into a pipe, nor change other hard links.
    const bool is_shared = old.st_nlink > 1 || (old.st_nlink == 1 && !S_ISREG(old.st_mode));
    if (options_.existing == OutputOptions::kReplaceName && is_shared &&
        ::unlink(target_.c_str()) != 0) {
      return Failure(errno);
    }
    read_back_.emplace();
    if (options_.existing == OutputOptions::kKeep) return OpenTarget(O_EXCL);
    // If the file is too short, another worker may be writing the same bytes to it. Truncating it
    // would leave a hole behind that worker, so it is overwritten. A failure still leaves it short.
    if (std::cmp_less(old.st_size, options_.expected_bytes) && OpenTarget(0).ok()) {
      kept_bytes_ = old.st_size;
      return absl::OkStatus();
    }
    return OpenEmptied();
  }

  absl::Status OpenTarget(int flags) {
    return Adopt(
        ::open(target_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | flags, kNewFileMode));
  }

  // Some mounts replace a file only if it is opened with O_TRUNC. Mountpoint for S3 refuses any
  // other opening at once, and rclone at the first write.
  absl::Status OpenEmptied() {
    descriptor_.Close();
    kept_bytes_.reset();
    absl::Status status = OpenTarget(O_TRUNC);
    if (!absl::IsPermissionDenied(status) || ::access(target_.c_str(), F_OK) != 0) return status;
    return absl::PermissionDeniedError(FormatText(
        "%s; to replace a file, Mountpoint for S3 needs --allow-overwrite", status.message()));
  }

  absl::Status OpenTemporary() {
    if (!OpenUnnamed()) {
      fs::path temporary = TemporaryPathIn(target_.parent_path());
      TW_RETURN_IF_ERROR(
          Adopt(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode)));
      temporary_ = std::move(temporary);
      ::flock(descriptor_.get(),
              LOCK_EX | LOCK_NB);  // RemoveAbandonedTemporaries spares locked files.
    }
    return CheckRoom();
  }

  bool OpenUnnamed() {
    if (!options_.allow_unnamed) return false;
    descriptor_ = Descriptor(internal::OpenUnnamedFile(target_.parent_path(), kNewFileMode));
    if (descriptor_.valid()) unnamed_ = Descriptor(internal::HoldUnnamedFile(descriptor_.get()));
    return unnamed_.valid();
  }

  absl::Status CheckRoom(uint64_t freed_bytes = 0) const {
    const std::optional<internal::FreeSpace> room = internal::FreeSpaceIn(target_.parent_path());
    if (!room) return absl::OkStatus();
    const absl::uint128 free_bytes = absl::uint128(room->blocks) * room->block_bytes + freed_bytes;
    if (options_.expected_bytes <= free_bytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(FormatText(
        "%s (it needs %s, and %s is free)", Failure(ENOSPC).message(),
        FormatByteCount(options_.expected_bytes), FormatByteCount(absl::Uint128Low64(free_bytes))));
  }

  // Copies the owner and mode, as far as this user and this file system allow.
  void CopyPermissions(const struct stat& old) const {
    mode_t mode = old.st_mode & 0777;
    if (::fchown(descriptor_.get(), old.st_uid, old.st_gid) != 0 &&
        ::fchown(descriptor_.get(), static_cast<uid_t>(-1), old.st_gid) != 0) {
      mode &= ~mode_t{S_IRWXG} | (mode << 3);  // Another group gets no more than everyone has.
    }
    ::fchmod(descriptor_.get(), mode);
  }

  absl::Status WriteSome(std::span<const std::byte>& data) {
    TW_RETURN_IF_ERROR(CheckCancellation());
    const ssize_t count =
        ::write(descriptor_.get(), data.data(), std::min(data.size(), kWritebackBytes));
    if (count >= 0) {
      if (read_back_) read_back_->NoteWritten(data.first(count));
      data = data.subspan(count);
      size_ += count;
      StartWriteback();
    } else if (errno == EAGAIN) {  // Whoever opened standard output made it non-blocking.
      pollfd writable = {.fd = descriptor_.get(), .events = POLLOUT, .revents = 0};
      ::poll(&writable, 1, /*timeout=*/100);
    } else if (errno != EINTR) {
      return kept_bytes_ && size_ == 0 ? OpenEmptied() : Failure(errno);
    }
    return absl::OkStatus();
  }

  // Keeps the disk busy while the next bytes are made, so that little is left for Commit().
  void StartWriteback() {
    const uint64_t end = size_ - size_ % kWritebackBytes;
    if (target_.empty() || end == writeback_end_) return;
    internal::StartWriteback(descriptor_.get(), writeback_end_, end - writeback_end_);
    writeback_end_ = end;
  }

  // These three return an errno.
  int LinkAt(const fs::path& path) const {
    return internal::NameUnnamedFile(unnamed_.get(), path) == 0 ? 0 : errno;
  }

  int PublishUnnamed() {
    const int error = LinkAt(target_);
    if (error != EEXIST || options_.existing == OutputOptions::kKeep) return error;
    // Only a rename can replace a file.
    fs::path temporary = TemporaryPathIn(target_.parent_path());
    if (const int link_error = LinkAt(temporary)) return link_error;
    temporary_ = std::move(temporary);
    return PublishNamed();
  }

  int PublishNamed() {
    if (options_.existing == OutputOptions::kKeep) {
      if (const int error = RenameIfAbsent(temporary_, target_)) return error;
    } else if (::rename(temporary_.c_str(), target_.c_str()) != 0) {
      return errno;
    }
    temporary_.clear();
    return 0;
  }

  const fs::path path_;  // As the caller gave it, for messages.
  const OutputOptions options_;
  fs::path target_;     // Absolute. Empty when writing straight into a device or a pipe.
  fs::path temporary_;  // Empty while the file has no name.
  Descriptor descriptor_;
  Descriptor unnamed_;  // Keeps a file that has no name alive once it is closed.
  std::optional<internal::ReadBack> read_back_;  // Only for a file written in place.
  std::optional<uint64_t> kept_bytes_;           // The old size, if it was not truncated.
  uint64_t size_ = 0;
  uint64_t writeback_end_ = 0;
  absl::Status status_;
};

absl::StatusOr<OutputFile> OutputFile::Open(const fs::path& path, const OutputOptions& options) {
  TW_RETURN_IF_ERROR(internal::CheckPath(path));
  auto state = std::make_unique<State>(path, options);
  TW_RETURN_IF_ERROR(state->Open());
  return OutputFile(std::move(state));
}

OutputFile::OutputFile(std::unique_ptr<State> state) : state_(std::move(state)) {}
OutputFile::OutputFile(OutputFile&&) noexcept = default;
OutputFile& OutputFile::operator=(OutputFile&&) noexcept = default;
OutputFile::~OutputFile() = default;

absl::Status OutputFile::Append(std::span<const std::byte> data) { return state_->Append(data); }
absl::Status OutputFile::Commit() { return state_->Commit(); }

absl::Status CreateFolders(const fs::path& path) {
  TW_RETURN_IF_ERROR(internal::CheckPath(path));
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return absl::OkStatus();
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  if (parent != path) TW_RETURN_IF_ERROR(CreateFolders(parent));
  if (::mkdir(path.c_str(), 0777) != 0) {
    const int error = errno;  // Another worker may have made it meanwhile.
    if (!fs::is_directory(path, ignored)) return FileError(error, "create the folder", path);
  }
  return SyncFolder(parent);
}

bool HasHardLinks(const fs::path& folder) {
  const fs::path first = TemporaryPathIn(folder);
  const fs::path second = TemporaryPathIn(folder);
  if (!Descriptor(::open(first.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode))
           .valid()) {
    return false;
  }
  const bool linked = ::link(first.c_str(), second.c_str()) == 0;
  if (linked) ::unlink(second.c_str());
  ::unlink(first.c_str());
  return linked;
}

void RemoveAbandonedTemporaries(const fs::path& folder) {
  // A recent file is spared even without a lock. Its writer may not have locked it yet, may have
  // just closed it, or may be on a machine whose locks are not shared.
  const auto cutoff = fs::file_time_type::clock::now() - std::chrono::minutes(10);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    std::error_code ignored;
    if (entry->last_write_time(ignored) > cutoff) continue;
    const Descriptor file(
        ::open(entry->path().c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (file.valid() && (::flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)) {
      ::unlink(entry->path().c_str());
    }
  }
}

}  // namespace tensorwell
