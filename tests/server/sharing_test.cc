// The scheduler's rules for sharing, with no threads.

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "tensorwell/server/scheduler/arrivals.h"
#include "tensorwell/server/scheduler/fair_share.h"
#include "tensorwell/server/scheduler/turn_queue.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::server {
namespace {

using Indices = std::vector<size_t>;

constexpr char kRed = 0;
constexpr char kBlue = 1;
constexpr char kGreen = 2;

TEST(FairShareTest, LargestHolderLosesItsLargestAndThenNewestClaim) {
  const std::vector<Claim> claims = {{&kRed, 4}, {&kBlue, 5}, {&kRed, 4}, {&kRed, 1}};
  EXPECT_EQ(ChooseVictims(claims, {&kGreen, 2}, 2), Indices{2});
}

TEST(FairShareTest, SeveralGoIfOneIsNotEnough) {
  const std::vector<Claim> claims(8, {&kRed, 1});
  EXPECT_EQ(ChooseVictims(claims, {&kBlue, 3}, 3), (Indices{7, 6, 5}));
}

TEST(FairShareTest, NobodyGoesForAClientThatWouldHaveMost) {
  EXPECT_EQ(ChooseVictims(std::vector<Claim>{{&kRed, 10}}, {&kBlue, 6}, 6), Indices{});
  const std::vector<Claim> equals = {{&kRed, 1}, {&kBlue, 1}};
  EXPECT_EQ(ChooseVictims(equals, {&kGreen, 1}, 1), Indices{});
}

TEST(TurnQueueTest, ClientsGetEqualWorkWhateverTheirStreams) {
  using Queue = TurnQueue<size_t>;
  constexpr std::array<uint64_t, 2> kWork = {4'000'000, 1'000'000};
  Queue queue;
  std::array<Queue::Line, 2> lines;
  for (int stream = 0; stream <= 900; ++stream) {
    const size_t client = stream < 900 ? 0 : 1;
    Queue::Ticket ticket = {client};
    queue.Push(lines[client], ticket, /*first_turn=*/true);
  }
  std::array<int, 2> turns = {};
  for (int turn = 0; turn < 500; ++turn) {
    Queue::Ticket ticket = queue.Pop();
    const size_t client = ticket.front();
    ++turns[client];
    Queue::Charge(lines[client], kWork[client]);
    queue.Push(lines[client], ticket, /*first_turn=*/false);
  }
  EXPECT_NEAR(turns[0], 100, 1);
}

class ArrivalsTest : public testing::Test {
 protected:
  struct Request final : Arrivals::Request {
    void BeginReading() override { reading = true; }
    void GiveWay(const absl::Status& /*reason*/) override { pressed = true; }
    bool reading = false;
    bool pressed = false;
  };

  std::shared_ptr<Request> Enter(const std::string& client) {
    auto request = std::make_shared<Request>();
    arrivals_.Enter({.request = request, .client = client});
    return request;
  }

  Arrivals arrivals_{std::chrono::hours(1)};
};

TEST_F(ArrivalsTest, OneClientLeavesPlacesForOthers) {
  const std::array red = {Enter("red"), Enter("red"), Enter("red")};
  EXPECT_TRUE(red[1]->reading);
  EXPECT_FALSE(red[2]->reading);
  EXPECT_TRUE(Enter("blue")->reading);
  arrivals_.Leave(*red[0]);
  EXPECT_TRUE(red[2]->reading);
}

TEST_F(ArrivalsTest, SlowRequestGivesWayOnlyToAClientWithNoPlace) {
  const std::array slow = {Enter("red"), Enter("red"), Enter("blue"), Enter("blue")};
  const auto third_red = Enter("red");
  const auto green = Enter("green");
  const Clock::time_point later = Clock::now() + Arrivals::kPatience;
  arrivals_.Press(*third_red, later);
  EXPECT_FALSE(slow[1]->pressed || slow[3]->pressed);
  arrivals_.Press(*green, later);
  ASSERT_TRUE(slow[3]->pressed);
  arrivals_.Leave(*slow[3]);
  EXPECT_TRUE(green->reading);
  EXPECT_FALSE(third_red->reading);
}

}  // namespace
}  // namespace tensorwell::server
