#pragma once

#include <string_view>

namespace tensorwell {

// Starts the message of an INVALID_ARGUMENT that a server met while it made the data, after a
// batch's "tensors[INDEX]: ". Every replica would fail alike. A client that has compiled the recipe
// takes any other INVALID_ARGUMENT to mean an older server, so the words are part of the protocol.
inline constexpr std::string_view kBadElement = "bad element: ";

}  // namespace tensorwell
