#pragma once

#include <cstdint>
#include <string>

namespace tensorwell::client_internal {

// The bytes that this process's open TCP connections to a numeric "host:port" have received, and
// had acknowledged. gRPC shows only whole messages, and on a slow link one takes many seconds. Zero
// where the system does not tell. It looks at every descriptor, so ask rarely.
uint64_t BytesExchangedWith(const std::string& address);

}  // namespace tensorwell::client_internal
