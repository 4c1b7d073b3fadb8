// The scheduler's rules for sharing, with no threads.

#include <array>
#include <chrono>
#include <optional>
#include <vector>

#include "tensorwell/server/scheduler/fair_share.h"
#include "tensorwell/server/scheduler/turn_queue.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::server {
namespace {

using Claims = std::vector<Claim>;
using Indices = std::vector<size_t>;

// Each has a byte for itself and for each of its members.
constexpr std::array<char, 100> kRed = {};
constexpr std::array<char, 100> kBlue = {};
constexpr std::array<char, 100> kGreen = {};

Claim Of(const std::array<char, 100>& group, uint64_t amount = 1, size_t member = 0,
         Activity activity = Activity::kActive) {
  return {&group, &group[member], amount, activity};
}

Claims OneForEachMember(const std::array<char, 100>& group, size_t members) {
  Claims claims;
  for (size_t member = 0; member < members; ++member) claims.push_back(Of(group, 1, member));
  return claims;
}

TEST(FairShareTest, LargestHolderLosesItsLargestAndThenNewestClaim) {
  const Claims claims = {Of(kRed, 4), Of(kBlue, 5), Of(kRed, 4), Of(kRed, 1)};
  EXPECT_EQ(ChooseVictims(claims, Of(kGreen, 2), 2), Indices{2});
}

TEST(FairShareTest, SeveralGoIfOneIsNotEnough) {
  EXPECT_EQ(ChooseVictims(Claims(8, Of(kRed)), Of(kBlue, 3), 3), (Indices{7, 6, 5}));
}

TEST(FairShareTest, NobodyGoesForAClientThatWouldHaveMost) {
  EXPECT_EQ(ChooseVictims(Claims{Of(kRed, 10)}, Of(kBlue, 6), 6), Indices{});
  EXPECT_EQ(ChooseVictims(Claims{Of(kRed), Of(kBlue)}, Of(kGreen), 1), Indices{});
}

TEST(FairShareTest, MoreMembersGainNothingAgainstAnotherGroup) {
  Claims claims = OneForEachMember(kRed, 8);
  EXPECT_EQ(ChooseVictims(claims, Of(kBlue), 1), Indices{7});
  claims.insert(claims.end(), 8, Of(kBlue));
  EXPECT_EQ(ChooseVictims(claims, Of(kRed, 1, 99), 1), Indices{});
}

TEST(FairShareTest, AGroupsGreediestMemberPaysForItAndForItsOtherMembers) {
  const Claims claims = {Of(kRed), Of(kRed), Of(kRed), Of(kRed, 1, 1)};
  EXPECT_EQ(ChooseVictims(claims, Of(kBlue), 1), Indices{2});
  EXPECT_EQ(ChooseVictims(claims, Of(kRed, 1, 2), 1), Indices{2});
}

TEST(FairShareTest, TheOldestInactiveGoesFromTheGroupThatHasTheMost) {
  Claims places = OneForEachMember(kRed, 4);
  EXPECT_EQ(ChooseInactive(places, Of(kBlue)), std::nullopt);
  places.push_back(Of(kGreen, 1, 0, Activity::kNew));
  for (size_t member : {0, 1}) places.push_back(Of(kBlue, 1, member, Activity::kNew));
  EXPECT_EQ(ChooseInactive(places, Of(kBlue, 1, 2)), 5);
  places[4].activity = Activity::kIdle;
  EXPECT_EQ(ChooseInactive(places, Of(kBlue, 1, 2)), 4);
}

TEST(FairShareTest, NobodyIsKeptOutByDisplacingEachAttempt) {
  Claims places = OneForEachMember(kRed, 31);
  places.push_back(Of(kBlue, 1, 0, Activity::kNew));
  EXPECT_EQ(ChooseInactive(places, Of(kRed, 1, 99)), std::nullopt);
  EXPECT_EQ(ChooseInactive(places, Of(kGreen)), std::nullopt);
  // Perhaps a long upload. Only one who holds as little may end it.
  places.back().activity = Activity::kIdle;
  EXPECT_EQ(ChooseInactive(places, Of(kRed, 1, 99)), std::nullopt);
  EXPECT_EQ(ChooseInactive(places, Of(kGreen)), 31);
}

using Queue = TurnQueue<size_t>;

// How many of `turns` each member gets, when each turn of member i takes `taken[i]`.
std::vector<int> TakeTurns(Queue& queue, std::vector<Queue::Account>& members,
                           const std::vector<std::chrono::milliseconds>& taken, int turns) {
  std::vector<int> counts(members.size());
  while (turns-- > 0) {
    Queue::Ticket ticket = queue.Pop();
    const size_t member = ticket.front();
    ++counts[member];
    Queue::Charge(members[member], taken[member]);
    queue.Push(members[member], ticket, /*first_turn=*/false);
  }
  return counts;
}

TEST(TurnQueueTest, ClientsGetEqualTimeWhateverTheirStreams) {
  using std::chrono::milliseconds;
  Queue queue;
  Queue::Account host;
  std::vector members(2, Queue::Account(&host));
  for (int stream = 0; stream <= 900; ++stream) {
    const size_t member = stream < 900 ? 0 : 1;
    Queue::Ticket ticket = {member};
    queue.Push(members[member], ticket, /*first_turn=*/true);
  }
  EXPECT_NEAR(TakeTurns(queue, members, {milliseconds(4), milliseconds(1)}, 500)[0], 100, 1);
}

TEST(TurnQueueTest, GroupsGetEqualTimeWhateverTheirMembers) {
  Queue queue;
  Queue::Account modest;
  Queue::Account greedy;
  std::vector members(11, Queue::Account(&greedy));
  members[0] = Queue::Account(&modest);
  for (size_t member = 0; member < members.size(); ++member) {
    Queue::Ticket ticket = {member};
    queue.Push(members[member], ticket, /*first_turn=*/true);
  }
  const std::vector taken(members.size(), std::chrono::milliseconds(1));
  const std::vector<int> turns = TakeTurns(queue, members, taken, 1000);
  EXPECT_NEAR(turns[0], 500, 1);
  for (size_t member = 1; member < members.size(); ++member) EXPECT_NEAR(turns[member], 50, 1);
}

}  // namespace
}  // namespace tensorwell::server
