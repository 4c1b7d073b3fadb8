#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <list>
#include <utility>

namespace tensorwell::server {

// The order in which the pool serves streams. The next turn goes to the group that has had the
// least CPU time, and within it to the member that has had the least. Within a member, streams that
// await their first turn alternate with the others. Not thread-safe.
template <class T>
class TurnQueue {
 public:
  // The CPU time and queued streams of one group or member. It must live while it has a stream
  // queued.
  class Account {
   public:
    explicit Account(Account* group = nullptr) : group_(group) {}

   private:
    friend class TurnQueue;
    bool empty() const { return !waiting_ && first_turns_.empty() && later_turns_.empty(); }

    Account* group_;
    Account* next_ = nullptr;
    bool started_ = false;
    uint64_t served_ = 0;  // Nanoseconds on its group's clock, which may wrap.

    // Only a group uses these: its members that have a stream queued, and their virtual time.
    Account* waiting_ = nullptr;
    uint64_t clock_ = 0;

    // Only a member uses these.
    std::list<T> first_turns_;
    std::list<T> later_turns_;
    bool prefer_first_ = true;
  };

  // A stream's entry, made once so that queueing never allocates. Empty while it is queued.
  using Ticket = std::list<T>;

  // An account that was idle starts this far behind the others, so its next few blocks come at
  // once.
  static constexpr std::chrono::nanoseconds kCredit = std::chrono::milliseconds(4);

  bool empty() const { return everyone_.empty(); }

  void Push(Account& member, Ticket& ticket, bool first_turn) {
    Join(member);
    std::list<T>& turns = first_turn ? member.first_turns_ : member.later_turns_;
    turns.splice(turns.end(), ticket);
  }

  // The queue must not be empty.
  Ticket Pop() { return PopFrom(everyone_); }

  static void Charge(Account& member, std::chrono::nanoseconds cpu_time) {
    for (Account* account = &member; account != nullptr; account = account->group_) {
      account->served_ += cpu_time.count();
    }
  }

 private:
  static int64_t Lead(const Account& account, const Account& group) {
    return static_cast<int64_t>(account.served_ - group.clock_);
  }

  void Join(Account& account) {
    if (!account.empty()) return;
    if (account.group_ != nullptr) Join(*account.group_);
    Account& group = account.group_ != nullptr ? *account.group_ : everyone_;
    if (!std::exchange(account.started_, true) || Lead(account, group) < -kCredit.count()) {
      account.served_ = group.clock_ - kCredit.count();
    }
    account.next_ = std::exchange(group.waiting_, &account);
  }

  static Ticket PopFrom(Account& account) {
    if (account.waiting_ == nullptr) return TakeTurn(account);
    Account** least = &account.waiting_;
    for (Account** link = least; *link != nullptr; link = &(*link)->next_) {
      if (Lead(**link, account) <= Lead(**least, account)) least = link;
    }
    Account& chosen = **least;
    account.clock_ += std::max<int64_t>(Lead(chosen, account), 0);
    Ticket ticket = PopFrom(chosen);
    if (chosen.empty()) *least = chosen.next_;
    return ticket;
  }

  static Ticket TakeTurn(Account& member) {
    const bool first =
        member.later_turns_.empty() || (member.prefer_first_ && !member.first_turns_.empty());
    member.prefer_first_ = !member.prefer_first_;
    std::list<T>& turns = first ? member.first_turns_ : member.later_turns_;
    Ticket ticket;
    ticket.splice(ticket.end(), turns, turns.begin());
    return ticket;
  }

  Account everyone_;
};

}  // namespace tensorwell::server
