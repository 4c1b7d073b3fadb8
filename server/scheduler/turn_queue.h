#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <utility>

namespace tensorwell::server {

// The order in which the pool serves streams. The client that has had the least work done goes
// next, so clients share the pool equally however many streams each has. Within a client, streams
// that await their first turn alternate with the others. Not thread-safe.
template <class T>
class TurnQueue {
 public:
  // One client's place. It must live while it has a stream queued.
  class Line {
    friend class TurnQueue;
    bool empty() const { return first_turns_.empty() && later_turns_.empty(); }

    std::list<T> first_turns_;
    std::list<T> later_turns_;
    bool prefer_first_ = true;
    bool started_ = false;
    uint64_t served_ = 0;  // On the queue's clock, which may wrap.
    Line* next_ = nullptr;
  };

  // A stream's entry, made once so that queueing never allocates. Empty while it is queued.
  using Ticket = std::list<T>;

  // A client that was idle is owed this much work, so its next few blocks come at once.
  static constexpr int64_t kCredit = 12'000'000;

  bool empty() const { return waiting_ == nullptr; }

  void Push(Line& line, Ticket& ticket, bool first_turn) {
    if (line.empty()) {
      if (!std::exchange(line.started_, true) || Lead(line) < -kCredit) {
        line.served_ = clock_ - kCredit;
      }
      line.next_ = std::exchange(waiting_, &line);
    }
    std::list<T>& turns = first_turn ? line.first_turns_ : line.later_turns_;
    turns.splice(turns.end(), ticket);
  }

  // The queue must not be empty.
  Ticket Pop() {
    Line** least = &waiting_;
    for (Line** link = &waiting_; *link != nullptr; link = &(*link)->next_) {
      if (Lead(**link) <= Lead(**least)) least = link;
    }
    Line& line = **least;
    clock_ += std::max<int64_t>(Lead(line), 0);
    const bool first =
        line.later_turns_.empty() || (line.prefer_first_ && !line.first_turns_.empty());
    line.prefer_first_ = !line.prefer_first_;
    std::list<T>& turns = first ? line.first_turns_ : line.later_turns_;
    Ticket ticket;
    ticket.splice(ticket.end(), turns, turns.begin());
    if (line.empty()) *least = line.next_;
    return ticket;
  }

  static void Charge(Line& line, uint64_t work) { line.served_ += work; }

 private:
  int64_t Lead(const Line& line) const { return static_cast<int64_t>(line.served_ - clock_); }

  Line* waiting_ = nullptr;
  uint64_t clock_ = 0;
};

}  // namespace tensorwell::server
