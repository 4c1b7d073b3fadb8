#include "tensorwell/core/plans/internal/dependency_order.h"

#include <algorithm>
#include <span>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {

DependencyOrder::DependencyOrder(std::string_view kind, size_t count)
    : kind_(kind), states_(count, State::kUnseen) {}

bool DependencyOrder::Need(size_t item) {
  if (states_[item] == State::kResolved) return true;
  lacking_.push_back(item);
  return false;
}

absl::StatusOr<std::vector<size_t>> DependencyOrder::Resolve(
    absl::FunctionRef<absl::Status(size_t)> attempt, absl::FunctionRef<std::string(size_t)> name) {
  std::vector<size_t> order;
  std::vector<size_t> path;    // Each waits for the next.
  std::vector<size_t> to_try;  // The last is next. It holds the path, among what those lack.
  for (size_t item = states_.size(); item > 0; --item) to_try.push_back(item - 1);
  while (!to_try.empty()) {
    const size_t item = to_try.back();
    if (states_[item] == State::kResolved) {
      to_try.pop_back();
      continue;
    }
    if (states_[item] == State::kUnseen) path.push_back(item);
    states_[item] = State::kWaiting;
    lacking_.clear();
    const absl::Status status = attempt(item);
    if (lacking_.empty()) {
      TW_RETURN_IF_ERROR(status);
      states_[item] = State::kResolved;
      order.push_back(item);
      path.pop_back();
    }
    for (const size_t lacked : lacking_) {
      if (states_[lacked] != State::kWaiting) continue;
      const std::span<const size_t> cycle(std::ranges::find(path, lacked), path.end());
      return Invalid("%s form a cycle, in which each uses the next: %s", kind_,
                     JoinBriefly(cycle.size() + 1, " -> ",
                                 [&](size_t i) { return name(cycle[i % cycle.size()]); }));
    }
    to_try.insert(to_try.end(), lacking_.rbegin(), lacking_.rend());
  }
  return order;
}

std::string JoinBriefly(size_t count, std::string_view separator,
                        absl::FunctionRef<std::string(size_t)> item) {
  constexpr size_t kAtEachEnd = 8;
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) text += separator;
    if (i == kAtEachEnd && count > 2 * kAtEachEnd + 1) {
      AppendText(&text, "(%d more)%s", count - 2 * kAtEachEnd, separator);
      i = count - kAtEachEnd;
    }
    text += item(i);
  }
  return text;
}

}  // namespace tensorwell::internal
