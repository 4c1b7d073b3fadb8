#pragma once

#include <string_view>

namespace tensorwell {

// This release, as "MAJOR.MINOR.PATCH". A zero follows the text.
std::string_view LibraryVersion();

}  // namespace tensorwell
