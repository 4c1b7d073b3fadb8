#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensorwell::internal {

// Every character of a name counts, so a slip silently picks another stream. This is a warning for
// a name, typed without double quotes, that seems to have caught some of its surroundings.
std::optional<std::string> WarnOfBareName(std::string_view name);

}  // namespace tensorwell::internal
