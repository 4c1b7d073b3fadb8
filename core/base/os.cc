#include "tensorwell/core/base/os.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#if defined(__linux__)
#include <sched.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#elif defined(__APPLE__)
#include <sys/mount.h>
#else
#error "tensorwell runs on Linux and macOS"
#endif

namespace tensorwell::internal {
namespace {

namespace fs = std::filesystem;

int OnlineCpuCount() { return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1); }

// Empty if it cannot be found.
fs::path RealFolderOf(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path.parent_path(), ignored);
}

}  // namespace

#if defined(__linux__)

namespace {

constexpr std::optional<size_t> kUsualStackBytes = std::nullopt;  // It follows `ulimit -s`.

// An unnamed file can be reached only through /proc, which a sandbox may lack.
std::string LinkToOpenFile(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

}  // namespace

int AllowedCpuCount() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return OnlineCpuCount();
}

void PreferHugePages(std::span<std::byte> memory) {
  if (!SuitsHugePages(memory.size())) return;
  const std::span aligned =
      memory.subspan(-reinterpret_cast<uintptr_t>(memory.data()) % kHugePageBytes);
  ::madvise(aligned.data(), aligned.size(), MADV_HUGEPAGE);
}

uintptr_t StackBottom() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* bottom = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(bottom);
}

std::optional<FreeSpace> FreeSpaceIn(const fs::path& folder) {
  struct statvfs disk = {};
  if (::statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return FreeSpace{.blocks = disk.f_bfree, .block_bytes = disk.f_frsize};
}

bool NamesOpenFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored) && RealFolderOf(path).native().starts_with("/proc/");
}

void StartWriteback(int fd, uint64_t offset, uint64_t bytes) {
  ::sync_file_range(fd, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                    SYNC_FILE_RANGE_WRITE);
}

int SyncToDisk(int fd) { return ::fsync(fd); }

int RenameExclusively(const fs::path& from, const fs::path& to) {
  return ::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
}

int OpenUnnamedFile(const fs::path& folder, mode_t mode) {
  return ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
}

int HoldUnnamedFile(int fd) { return ::open(LinkToOpenFile(fd).c_str(), O_PATH | O_CLOEXEC); }

int NameUnnamedFile(int held, const fs::path& path) {
  return ::linkat(AT_FDCWD, LinkToOpenFile(held).c_str(), AT_FDCWD, path.c_str(),
                  AT_SYMLINK_FOLLOW);
}

#else

namespace {

constexpr std::optional<size_t> kUsualStackBytes = size_t{8} << 20;

int NoUnnamedFiles() {
  errno = ENOTSUP;
  return -1;
}

}  // namespace

int AllowedCpuCount() { return OnlineCpuCount(); }

void PreferHugePages(std::span<std::byte> /*memory*/) {}

uintptr_t StackBottom() {
  const auto top = reinterpret_cast<uintptr_t>(pthread_get_stackaddr_np(pthread_self()));
  return top - pthread_get_stacksize_np(pthread_self());
}

// statvfs counts blocks in 32 bits here, which a volume of 16 TiB overflows.
std::optional<FreeSpace> FreeSpaceIn(const fs::path& folder) {
  struct statfs disk = {};
  if (::statfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return FreeSpace{.blocks = disk.f_bfree, .block_bytes = disk.f_bsize};
}

// Its entries are not links, and stat() takes each for the open file itself.
bool NamesOpenFile(const fs::path& path) { return RealFolderOf(path) == "/dev/fd"; }

void StartWriteback(int /*fd*/, uint64_t /*offset*/, uint64_t /*bytes*/) {}

// fsync leaves the data in the disk's cache, but is all that some mounts have. It must not follow a
// real failure, which it might not report again.
int SyncToDisk(int fd) {
  if (::fcntl(fd, F_FULLFSYNC) != -1) return 0;
  return errno == EIO || errno == ENOSPC || errno == EDQUOT ? -1 : ::fsync(fd);
}

int RenameExclusively(const fs::path& from, const fs::path& to) {
  return ::renamex_np(from.c_str(), to.c_str(), RENAME_EXCL);
}

int OpenUnnamedFile(const fs::path& /*folder*/, mode_t /*mode*/) { return NoUnnamedFiles(); }
int HoldUnnamedFile(int /*fd*/) { return NoUnnamedFiles(); }
int NameUnnamedFile(int /*held*/, const fs::path& /*path*/) { return NoUnnamedFiles(); }

#endif

bool IsUnsupported(int error_number) {
  // The last two are one number only on Linux.
  constexpr int kErrors[] = {EINVAL, ENOSYS, ENOTSUP, EOPNOTSUPP};
  return std::ranges::count(kErrors, error_number) != 0;
}

Thread::Thread(std::function<void()> work, std::optional<size_t> stack_bytes)
    : work_(std::make_unique<std::function<void()>>(std::move(work))) {
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  if (!stack_bytes) stack_bytes = kUsualStackBytes;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes) pthread_attr_setstacksize(&attributes, *stack_bytes);
  const int error = pthread_create(&thread_, &attributes, run, work_.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

Thread::~Thread() {
  if (work_ != nullptr) pthread_join(thread_, nullptr);
}

}  // namespace tensorwell::internal
