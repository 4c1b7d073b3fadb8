#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "tensorwell/client/client.h"
#include "tensorwell/client/driver/system.h"

namespace tensorwell::client_internal {

// Client::Connect, with a choice of how names are looked up.
absl::StatusOr<std::unique_ptr<Client>> ConnectWith(const RemoteOptions& options,
                                                    Resolver resolver);

}  // namespace tensorwell::client_internal
