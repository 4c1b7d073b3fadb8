#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/files/store.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using internal::FileError;
using internal::QuotePath;

// `path`, or the first of its parents that exists.
fs::path NearestExisting(fs::path path) {
  std::error_code ignored;
  while (path.has_relative_path() && !fs::exists(path, ignored)) path = path.parent_path();
  return path.empty() ? "." : path;
}

absl::Status CheckNotALink(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_symlink(folder, ignored)) return absl::OkStatus();
  return Invalid("%s is a symbolic link, and could lead outside the dataset; make it a folder",
                 QuotePath(folder));
}

// Adds the remedy, if the cause of `status` is that someone else owns the folder.
absl::Status ExplainOwner(const absl::Status& status, const fs::path& folder) {
  if (!absl::IsPermissionDenied(status)) return status;
  const fs::path existing = NearestExisting(folder);
  struct stat info = {};
  if (::stat(existing.c_str(), &info) != 0 || info.st_uid == ::geteuid() ||
      ::access(existing.c_str(), W_OK) == 0 || errno != EACCES) {
    return status;
  }
  return absl::PermissionDeniedError(FormatText(
      "%s; %s belongs to user %d and group %d, with mode %o, and this is user %d. Give this user a "
      "folder there with chown, or run as the owner (on Kubernetes, with runAsUser: most shared "
      "volumes ignore fsGroup)",
      status.message(), QuotePath(existing), info.st_uid, info.st_gid, info.st_mode & 0777,
      ::geteuid()));
}

class FolderStore final : public Store {
 public:
  FolderStore(fs::path root, bool in_place) : root_(std::move(root)), in_place_(in_place) {}

  const fs::path& location() const override { return root_; }

  absl::StatusOr<uint64_t> Stat(const std::string& name) override {
    std::error_code error;
    const uint64_t size = fs::file_size(root_ / name, error);
    if (error) return FileError(error.value(), "find", root_ / name);
    return size;
  }

  absl::StatusOr<std::shared_ptr<const ReadableFile>> Open(const std::string& name) override {
    TW_RETURN_IF_ERROR(internal::CheckPath(root_));
    return internal::OpenReadable(root_ / name);
  }

  absl::Status Put(const std::string& name, uint64_t size, const ChunkSource& source) override {
    const fs::path path = root_ / name;
    // If the folder has been deleted, making it again would leave shards with no plan.
    std::error_code ignored;
    if (!fs::is_directory(root_, ignored)) return FileError(ENOENT, "write in", root_);
    if (name.find('/') != std::string::npos) {
      TW_RETURN_IF_ERROR(CheckNotALink(path.parent_path()));
      TW_RETURN_IF_ERROR(ExplainOwner(CreateFolders(path.parent_path()), root_));
    }
    return Write(path, size, source, OutputOptions::kReplaceName);
  }

  absl::Status PutIfAbsent(const std::string& name, std::string_view bytes) override {
    const auto source = [&](const ChunkVisitor& visitor) {
      return visitor(0, std::as_bytes(std::span(bytes)));
    };
    return Write(root_ / name, bytes.size(), source, OutputOptions::kKeep);
  }

  absl::Status List(const std::string& prefix, const Visitor& visitor) override {
    const size_t slash = prefix.find('/');
    return ListFolder(slash == std::string::npos ? "" : prefix.substr(0, slash + 1), prefix,
                      visitor);
  }

  // On a mount that needs writing in place, O_EXCL may exclude only this machine's workers.
  bool DecidesRaces() override { return !in_place_ && HasHardLinks(root_); }

  absl::Status Remove(const std::string& name) override {
    const fs::path path = root_ / name;
    return ::unlink(path.c_str()) == 0 ? absl::OkStatus() : FileError(errno, "remove", path);
  }

  bool WritesInPlace() const override { return in_place_; }

  absl::Status CheckFolders(std::span<const std::string> names) override {
    TW_RETURN_IF_ERROR(internal::CheckPath(root_));
    std::error_code ignored;
    if (const fs::path existing = NearestExisting(root_); !fs::is_directory(existing, ignored)) {
      return absl::FailedPreconditionError(FormatText("cannot create the folder %s: %s is a file",
                                                      QuotePath(root_), QuotePath(existing)));
    }
    for (const std::string& name : names) TW_RETURN_IF_ERROR(CheckNotALink(root_ / name));
    return absl::OkStatus();
  }

  absl::Status Create(std::span<const std::string> folders) override {
    TW_RETURN_IF_ERROR(ExplainOwner(CreateFolders(root_), root_));
    // "W" and "w" are fine, unless the file system would give them one folder.
    std::map<std::string, std::string> names_by_lower_case;
    for (const std::string& name : folders) {
      const auto [other, is_new] = names_by_lower_case.emplace(absl::AsciiStrToLower(name), name);
      if (is_new) continue;
      TW_RETURN_IF_ERROR(CreateFolders(root_ / name));
      std::error_code ignored;
      if (fs::equivalent(root_ / name, root_ / other->second, ignored)) {
        return Invalid("tensors %s and %s would share a folder on this file system; rename one",
                       Quote(other->second), Quote(name));
      }
    }
    return absl::OkStatus();
  }

  void RemoveLeftovers(std::span<const std::string> folders) override {
    RemoveAbandonedTemporaries(root_);
    for (const std::string& name : folders) {
      if (CheckNotALink(root_ / name).ok()) RemoveAbandonedTemporaries(root_ / name);
    }
  }

 private:
  absl::Status Write(const fs::path& path, uint64_t size, const ChunkSource& source,
                     OutputOptions::Existing existing) const {
    return ExplainOwner(
        WriteFile(path, size, source, {.existing = existing, .in_place = in_place_}),
        path.parent_path());
  }

  // `folder` is empty for the top, and otherwise ends with a slash.
  absl::Status ListFolder(const std::string& folder, const std::string& prefix,
                          const Visitor& visitor) const {
    std::error_code error;
    for (fs::directory_iterator entry(root_ / folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::string name = folder + entry->path().filename().native();
      if (!name.starts_with(prefix)) continue;
      if (std::error_code ignored; !entry->is_directory(ignored)) {
        TW_RETURN_IF_ERROR(visitor(name, std::nullopt));
      } else if (folder.empty()) {
        TW_RETURN_IF_ERROR(ListFolder(name + '/', prefix, visitor));
      }
    }
    const absl::Status status =
        error ? FileError(error.value(), "list", root_ / folder) : absl::OkStatus();
    // A volume's top has folders that are not ours to read, such as lost+found.
    const bool is_passed_over = !folder.empty() && absl::IsPermissionDenied(status);
    return absl::IsNotFound(status) || is_passed_over ? absl::OkStatus() : status;
  }

  const fs::path root_;
  const bool in_place_;
};

}  // namespace

std::shared_ptr<Store> LocalStore(fs::path folder, bool in_place) {
  return std::make_shared<FolderStore>(std::move(folder), in_place);
}

}  // namespace tensorwell
