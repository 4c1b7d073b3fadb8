#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "tensorwell/core/base/cgroup.h"
#include "tensorwell/core/base/os.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

class CgroupTest : public ::testing::Test {
 protected:
  void Write(const char* name, const char* text) {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  std::filesystem::path root_ = ::testing::TempDir() + "cgroup" + std::to_string(getpid());
};

TEST_F(CgroupTest, Version2TakesTheTightestAncestor) {
  EXPECT_EQ(internal::CgroupCpuLimit(root_), std::nullopt);
  Write("proc/self/cgroup", "0::/pods/one\n");
  Write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  Write("sys/fs/cgroup/pods/one/memory.max", "max\n");
  EXPECT_EQ(internal::CgroupCpuLimit(root_), std::nullopt);
  EXPECT_EQ(internal::CgroupMemoryLimit(root_), std::nullopt);
  Write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  Write("sys/fs/cgroup/pods/memory.max", "1048576\n");
  EXPECT_EQ(internal::CgroupCpuLimit(root_), 3);
  EXPECT_EQ(internal::CgroupMemoryLimit(root_), 1048576);
}

TEST_F(CgroupTest, Version1IsFoundAtTheTopOfAContainersMount) {
  Write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
  EXPECT_EQ(internal::CgroupCpuLimit(root_), 1);
  EXPECT_EQ(internal::CgroupMemoryLimit(root_), 4096);
}

TEST(OsTest, ThreadsSurviveMovesAndAreJoined) {
  std::atomic<int> ended = 0;
  std::vector<internal::Thread> threads;
  while (threads.size() < 9) threads.emplace_back([&] { ++ended; });
  threads.clear();
  EXPECT_EQ(ended, 9);
}

TEST(OsTest, AThreadHasTheStackThatItAsksFor) {
  constexpr size_t kBytes = size_t{32} << 20;
  const auto check = [&] {
    const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    EXPECT_NEAR(static_cast<double>(here - internal::StackBottom()), kBytes, kBytes / 8.0);
  };
  const internal::Thread thread(check, kBytes);
  EXPECT_THROW(internal::Thread(check, size_t{1} << 60), std::system_error);
}

TEST(OsTest, AnExclusiveRenameSparesAnotherFile) {
  const std::string from = ::testing::TempDir() + "rename" + std::to_string(getpid());
  const std::string to = from + "-to";
  std::ofstream(from) << "new";
  std::ofstream(to) << "older";
  const int error = internal::RenameExclusively(from, to) == 0 ? 0 : errno;
  EXPECT_TRUE(error == EEXIST || internal::IsUnsupported(error)) << error;
  EXPECT_EQ(std::filesystem::file_size(to), 5U);
  std::filesystem::remove(from);
  std::filesystem::remove(to);
}

TEST(OsTest, OnlyADescriptorsOwnEntryNamesAnOpenFile) {
  EXPECT_TRUE(internal::NamesOpenFile("/dev/fd/1"));
  EXPECT_FALSE(internal::NamesOpenFile("/dev/stdout"));  // A link to that.
  EXPECT_FALSE(internal::NamesOpenFile("/dev/null"));
}

TEST(VectorTargetTest, AnUnknownOneIsRefusedWithTheChoices) {
  EXPECT_TRUE(Fails(SetVectorTarget("MMX"), VectorTargets().front()));
}

}  // namespace
}  // namespace tensorwell::test
