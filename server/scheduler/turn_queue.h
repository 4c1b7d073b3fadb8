#pragma once

#include <deque>
#include <utility>

namespace tensorwell::server {

// The order in which the pool serves streams. Those that await their first turn have a queue of
// their own, and the two alternate, so that neither starves the other. Not thread-safe.
template <class T>
class TurnQueue {
 public:
  bool empty() const { return first_turns_.empty() && later_turns_.empty(); }

  void Push(T stream, bool first_turn) {
    (first_turn ? first_turns_ : later_turns_).push_back(std::move(stream));
  }

  // The queue must not be empty.
  T Pop() {
    const bool first = later_turns_.empty() || (prefer_first_ && !first_turns_.empty());
    prefer_first_ = !prefer_first_;
    std::deque<T>& queue = first ? first_turns_ : later_turns_;
    T stream = std::move(queue.front());
    queue.pop_front();
    return stream;
  }

 private:
  std::deque<T> first_turns_;
  std::deque<T> later_turns_;
  bool prefer_first_ = true;
};

}  // namespace tensorwell::server
