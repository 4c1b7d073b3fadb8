// Preloaded, this gives the files under $STRICT_MOUNT the rules that $STRICT_MOUNT_RULES lists:
//
//   no-link, no-rename, no-unlink, no-overwrite, no-editing, slow-rename
//
// There are never unnamed files, and one that is being written cannot be opened by anyone else, as
// on Mountpoint for S3, or under a lock on SMB.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool IsOnMount(const char* path) {
  const char* mount = std::getenv("STRICT_MOUNT");
  return mount != nullptr && std::string_view(path).starts_with(mount);
}

bool HasRule(std::string_view rule, const char* path) {
  const char* rules = std::getenv("STRICT_MOUNT_RULES");
  return IsOnMount(path) && rules != nullptr &&
         std::string_view(rules).find(rule) != std::string_view::npos;
}

int Refuse(int error_number) {
  errno = error_number;
  return -1;
}

}  // namespace

extern "C" int link(const char* from, const char* to) noexcept {
  return HasRule("no-link", to) ? Refuse(EPERM) : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

extern "C" int rename(const char* from, const char* to) noexcept {
  if (HasRule("slow-rename", to)) usleep(300'000);
  return HasRule("no-rename", to) ? Refuse(ENOSYS) : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

extern "C" int renameat2(int /*from_folder*/, const char* /*from*/, int /*to_folder*/,
                         const char* /*to*/, unsigned /*flags*/) noexcept {
  return Refuse(EINVAL);
}

extern "C" int unlink(const char* path) noexcept {
  return HasRule("no-unlink", path) ? Refuse(EPERM) : unlinkat(AT_FDCWD, path, 0);
}

extern "C" int open(const char* path, int flags, ...) {
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (!IsOnMount(path) || (flags & O_TMPFILE) == O_DIRECTORY)
    return openat(AT_FDCWD, path, flags, mode);
  if (unnamed) return Refuse(EOPNOTSUPP);

  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  if (writes && (flags & O_EXCL) == 0 && HasRule("no-overwrite", path)) {
    if (access(path, F_OK) == 0) return Refuse(EPERM);
  }
  if (writes && (flags & (O_EXCL | O_TRUNC)) == 0 && HasRule("no-editing", path)) {
    if (access(path, F_OK) == 0) return Refuse(EPERM);
  }
  const int fd = openat(AT_FDCWD, path, flags & ~O_TRUNC, mode);
  if (fd < 0) return fd;
  // A new file's writer has it first, whoever else has just found it.
  const int waits = (flags & O_EXCL) != 0 ? 0 : LOCK_NB;
  if (flock(fd, (writes ? LOCK_EX : LOCK_SH) | waits) != 0 ||
      ((flags & O_TRUNC) != 0 && ftruncate(fd, 0) != 0)) {
    close(fd);
    return Refuse(EPERM);
  }
  if (!writes) flock(fd, LOCK_UN);
  return fd;
}
