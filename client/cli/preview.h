#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/client/client.h"

namespace tensorwell::cli {

// The recipe on one line, with any large parameter named by its hash.
std::string ShortRecipe(const Reader& reader);

// "slice 0:2,5:8", or nothing if the reader covers the whole tensor.
std::string DescribeSlice(const Reader& reader);

// The short recipe, followed by the slice.
std::string DescribeOnOneLine(const Reader& reader);

// The reader's window as NumPy prints it: whole if it is small, and otherwise just its corners. It
// asks `client` for the elements that it shows, and no others.
absl::StatusOr<std::string> Preview(const Client& client, const Reader& reader,
                                    const CallOptions& options);

}  // namespace tensorwell::cli
