// Preloaded, this makes close() fail for the files written in $FAILING_CLOSE_FOLDER, as it does on
// a full mount that uploads only then. With $FAILING_CLOSE_NAMED, there are no unnamed files
// either.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

bool IsDoomed(int fd) {
  const char* folder = std::getenv("FAILING_CLOSE_FOLDER");
  const int flags = fcntl(fd, F_GETFL);
  if (folder == nullptr || flags < 0 || (flags & O_ACCMODE) == O_RDONLY) return false;
  std::array<char, 32> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
  return readlink(link.data(), path.data(), path.size() - 1) > 0 &&
         std::string_view(path.data()).starts_with(folder);
}

}  // namespace

extern "C" int close(int fd) {
  const bool doomed = IsDoomed(fd);
  const auto result = static_cast<int>(syscall(SYS_close, fd));
  if (!doomed) return result;
  errno = ENOSPC;
  return -1;
}

extern "C" int open(const char* path, int flags, ...) {
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (unnamed && std::getenv("FAILING_CLOSE_NAMED") != nullptr) {
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}
