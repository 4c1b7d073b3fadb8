#include <unistd.h>

#include "tensorwell/core/base/cgroup.h"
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

TEST(VectorTargetTest, AnUnknownOneIsRefusedWithTheChoices) {
  EXPECT_TRUE(Fails(SetVectorTarget("MMX"), VectorTargets().front()));
}

}  // namespace
}  // namespace tensorwell::test
