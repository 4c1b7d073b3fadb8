#pragma once

#include <google/protobuf/message.h>

#include <string_view>

#include "absl/status/status.h"

namespace tensorwell::server {

// Protobuf's parser, refusing first a message that would take far more memory than its bytes do.
absl::Status ParseRequest(std::string_view bytes, google::protobuf::Message& request);

}  // namespace tensorwell::server
