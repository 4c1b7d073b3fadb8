#include "tensorwell/server/scheduler/heavy_threads.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace tensorwell::server {
namespace {

int Niceness() { return getpriority(PRIO_PROCESS, gettid()); }

int NicenessBeside(size_t siblings) {
  int niceness = 0;
  {
    HeavyThreads threads;
    EXPECT_TRUE(threads.Start(siblings, [&](HeavyThreads::Handle) { niceness = Niceness(); }));
  }
  return niceness;
}

TEST(HeavyThreads, EachOfAClientsThreadsIsNicerThanTheLast) {
  const int own = Niceness();
  EXPECT_EQ(NicenessBeside(0), own);
  EXPECT_EQ(NicenessBeside(1), std::min(own + 5, 19));
  EXPECT_EQ(NicenessBeside(63), std::min(own + 20, 19));
  EXPECT_EQ(Niceness(), own);
}

}  // namespace
}  // namespace tensorwell::server
