#include "tensorwell/core/version.h"

namespace tensorwell {

std::string_view LibraryVersion() { return TENSORWELL_VERSION; }

}  // namespace tensorwell
