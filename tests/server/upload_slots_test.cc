// Whose request is read next, on a clock that the test moves.

#include "tensorwell/server/scheduler/upload_slots.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "tensorwell/tests/support/testing.h"

namespace tensorwell::server {
namespace {

class UploadSlotsTest : public testing::Test {
 protected:
  struct Request final : UploadSlots::Request {
    void BeginReading() override { reading = true; }
    void OnTooSlow(const absl::Status& /*reason*/) override { evicted = true; }

    ClientId client;
    bool reading = false;
    bool evicted = false;
  };
  using RequestPtr = std::shared_ptr<Request>;

  RequestPtr Enter(const std::string& group, int connection = 0) {
    return Enter({group, std::to_string(connection)});
  }

  RequestPtr Enter(const ClientId& client) {
    const RequestPtr request = open_.emplace_back(std::make_shared<Request>());
    request->client = client;
    upload_slots_.Enter({.request = request, .client = client}, now_);
    return request;
  }

  void Leave(const RequestPtr& request) {
    upload_slots_.Leave(*request, now_);
    std::erase(open_, request);
  }

  // As the server's ticks would. With `retry`, an evicted call's client at once makes another.
  void Pass(Duration time, bool retry = false) {
    for (const Clock::time_point end = now_ + time; now_ < end;) {
      now_ += Duration(20);
      upload_slots_.EvictSlow(now_);
      const auto found = std::ranges::find_if(open_, [](const auto& r) { return r->evicted; });
      if (found == open_.end()) continue;
      const ClientId client = (*found)->client;
      Leave(RequestPtr(*found));
      ++evictions_;
      if (retry) Enter(client);
    }
  }

  void EnterSilentCalls() {
    for (int connection = 0; connection < 100; ++connection) Enter("red", connection);
  }

  UploadSlots upload_slots_{std::chrono::hours(1)};
  Clock::time_point now_ = Clock::now();
  std::vector<RequestPtr> open_;
  int evictions_ = 0;
};

TEST_F(UploadSlotsTest, OneConnectionLeavesSlotsForOthers) {
  const std::array red = {Enter("red"), Enter("red"), Enter("red")};
  EXPECT_TRUE(red[1]->reading);
  EXPECT_FALSE(red[2]->reading);
  Leave(red[0]);
  EXPECT_TRUE(red[2]->reading);
  EXPECT_TRUE(Enter("red", 1)->reading);
  EXPECT_TRUE(Enter("blue")->reading);
}

TEST_F(UploadSlotsTest, SlowRequestGivesWayOnlyToAConnectionWithNoSlot) {
  const std::array slow = {Enter("red"), Enter("red"), Enter("blue"), Enter("blue", 1),
                           Enter("green")};
  const RequestPtr third_red = Enter("red");
  Pass(2 * kGraceTime);
  EXPECT_EQ(evictions_, 0);
  const RequestPtr white = Enter("white");
  Pass(Duration(20));
  EXPECT_TRUE(slow[3]->evicted);
  EXPECT_TRUE(white->reading);
  EXPECT_FALSE(third_red->reading);
}

TEST_F(UploadSlotsTest, SilentCallsNeverDelayAnotherGroup) {
  EnterSilentCalls();
  for (int i = 0; i < 100; ++i) {
    const RequestPtr guest = Enter("blue", i);
    ASSERT_TRUE(guest->reading) << i;
    Leave(guest);
    Pass(Duration(300), /*retry=*/true);
  }
}

TEST_F(UploadSlotsTest, SilentCallsDelayTheirOwnGroupOnlyAtFirst) {
  EnterSilentCalls();
  for (int i = 0; i < 1000; ++i) {
    Pass(Duration(300), /*retry=*/true);
    const RequestPtr guest = Enter("red", 100 + i);
    Pass(i < 3 ? kGraceTime + Duration(100) : Duration(100), /*retry=*/true);
    ASSERT_TRUE(guest->reading) << i;
    Leave(guest);
  }
}

TEST_F(UploadSlotsTest, FourLongUploadsOfOneGroupAndAnotherGroupsCallAllGoOn) {
  for (int connection = 0; connection < 4; ++connection)
    EXPECT_TRUE(Enter("red", connection)->reading);
  Pass(2 * kGraceTime);
  EXPECT_TRUE(Enter("blue")->reading);
  EXPECT_EQ(evictions_, 0);
}

TEST_F(UploadSlotsTest, OneWaiterEvictsOnlyOneUpload) {
  for (int connection = 0; connection < 5; ++connection) Enter("red", connection);
  Pass(20 * kGraceTime, /*retry=*/true);
  EXPECT_EQ(evictions_, 1);
}

TEST_F(UploadSlotsTest, LongUploadsDoNotEvictEachOtherForEver) {
  for (int connection = 0; connection < 8; ++connection) Enter("red", connection);
  Pass(20 * kGraceTime, /*retry=*/true);
  EXPECT_LE(evictions_, 8);
}

TEST_F(UploadSlotsTest, SteadyUploadsAreReadInTheOrderThatTheyCame) {
  for (int connection = 0; connection < 16; ++connection) Enter("red", connection);
  for (int upload = 0; upload < 100; ++upload) {
    Pass(kGraceTime / 5);
    const RequestPtr oldest = open_.front();
    ASSERT_TRUE(oldest->reading) << upload;
    Leave(oldest);
    Enter(oldest->client);
  }
  EXPECT_EQ(evictions_, 0);
}

}  // namespace
}  // namespace tensorwell::server
