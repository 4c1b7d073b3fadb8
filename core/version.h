#pragma once

#include <string_view>

namespace tensorwell {

// This release, as "MAJOR.MINOR.PATCH".
std::string_view LibraryVersion();

}  // namespace tensorwell
