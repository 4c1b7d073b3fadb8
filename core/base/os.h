#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>

// All that the core does in one way on Linux and in another on macOS.
namespace tensorwell::internal {

// The CPUs that this process may run on, whatever its quota.
int AllowedCpuCount();

// With small pages, the faults of a large new tensor take longer than making its values.
inline constexpr size_t kHugePageBytes = size_t{2} << 20;

constexpr bool SuitsHugePages(size_t bytes) { return bytes >= 2 * kHugePageBytes; }

// Asks for them, if the size suits them. Call it before the memory is first written.
void PreferHugePages(std::span<std::byte> memory);

// The lowest address of this thread's stack, or 0 if it is not known.
uintptr_t StackBottom();

// A thread that is joined when destroyed. It stands for std::jthread, which Apple's C++ library may
// lack, and whose 512 KiB of stack there are too few for nested operands.
class Thread {
 public:
  // Without `stack_bytes`, the stack is as large as is usual on Linux. `work` must not throw.
  // Throws std::system_error if the thread cannot start.
  explicit Thread(std::function<void()> work, std::optional<size_t> stack_bytes = std::nullopt);
  Thread(Thread&&) noexcept = default;
  ~Thread();

 private:
  std::unique_ptr<std::function<void()>> work_;  // Null once moved from.
  pthread_t thread_ = {};
};

struct FreeSpace {
  uint64_t blocks;
  uint64_t block_bytes;
};

// Absent if the file system does not say.
std::optional<FreeSpace> FreeSpaceIn(const std::filesystem::path& folder);

// Whether `path` itself stands for a file that is already open, as /dev/fd/1 does.
bool NamesOpenFile(const std::filesystem::path& path);

// Starts to write these bytes to the disk, where the system can, and does not wait.
void StartWriteback(int fd, uint64_t offset, uint64_t bytes);

// Whether an errno says that a file system has no such operation.
bool IsUnsupported(int error_number);

// The rest fail as system calls do: they return -1 and set errno.

// Waits until the file is on the disk itself, and not only in the disk's cache.
int SyncToDisk(int fd);

// Fails with EEXIST if `to` is taken. Not every file system can do this.
int RenameExclusively(const std::filesystem::path& from, const std::filesystem::path& to);

// Opens for writing a new file in `folder` that has no name. Only Linux has those.
int OpenUnnamedFile(const std::filesystem::path& folder, mode_t mode);

// Another descriptor, which keeps such a file alive once `fd` is closed, but cannot write to it.
int HoldUnnamedFile(int fd);

// Gives a name to the file that `held` holds. Fails with EEXIST if that is taken.
int NameUnnamedFile(int held, const std::filesystem::path& path);

}  // namespace tensorwell::internal
