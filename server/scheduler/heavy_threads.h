#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <thread>

namespace tensorwell::server {

// One thread for each stream whose steps may take any time. Such a step would
// hold a pool thread against everyone else; here, the operating system shares the CPUs out.
// Not thread-safe: every call needs the same lock.
class HeavyThreads {
 public:
  using Threads = std::list<std::jthread>;
  using Handle = Threads::iterator;

  size_t running() const { return running_.size(); }

  // False if the system has no thread to give. `work` must end by retiring its handle. The more
  // `siblings` a client has running, the lower the priority: however many it starts, together they
  // weigh about as much as two ordinary threads.
  bool Start(size_t siblings, std::function<void(Handle)> work);
  void Retire(Handle thread) { retired_.splice(retired_.end(), running_, thread); }

  // Destroying these joins them, so release the lock first.
  Threads TakeRetired();

 private:
  Threads running_;
  Threads retired_;
};

}  // namespace tensorwell::server
