#pragma once

#include <string_view>

namespace tensorwell {

// This release, as "0.1.0".
std::string_view LibraryVersion();

}  // namespace tensorwell
