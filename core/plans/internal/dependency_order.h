#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace tensorwell::internal {

// Resolves numbered items that refer to each other, in whatever order they were given. It does not
// recurse, so a chain may have any length.
class DependencyOrder {
 public:
  // `kind` names the items in a message: "dims".
  DependencyOrder(std::string_view kind, size_t count);

  // Calls `attempt` for each item, and returns the order in which they were resolved. An attempt
  // that lacked other items is ignored, even if it failed, and is made again after theirs. Refuses
  // a cycle, with the names on it.
  absl::StatusOr<std::vector<size_t>> Resolve(absl::FunctionRef<absl::Status(size_t)> attempt,
                                              absl::FunctionRef<std::string(size_t)> name);

  // Tells an attempt whether an item that it needs is resolved. If not, it should go on with a
  // placeholder, so that it finds all that it lacks at once.
  bool Need(size_t item);

  bool lacks_any() const { return !lacking_.empty(); }

 private:
  enum class State : uint8_t { kUnseen, kWaiting, kResolved };

  std::string_view kind_;
  std::vector<State> states_;
  std::vector<size_t> lacking_;
};

// `item(0)`, `item(1)` and so on, for a message. The middle of a long list is left out.
std::string JoinBriefly(size_t count, std::string_view separator,
                        absl::FunctionRef<std::string(size_t)> item);

}  // namespace tensorwell::internal
