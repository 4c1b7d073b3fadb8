#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

// Checks credentials before gRPC gets them, as gRPC reports a bad one late and vaguely, or aborts.
// An error is INVALID_ARGUMENT. It starts with the name given, and never shows the text.
namespace tensorwell {

inline constexpr size_t kMaxPemBytes = size_t{4} << 20;
// gRPC refuses metadata above 8 KiB in all.
inline constexpr size_t kMaxTokenBytes = 4096;

// One or more certificates.
absl::Status CheckCertificates(std::string_view name, std::string_view pem);

// The same, giving the time at which the first of them to expire does, in seconds since 1970.
absl::StatusOr<int64_t> FirstExpiry(std::string_view name, std::string_view pem);

// A chain whose first certificate has not expired, and that certificate's key.
absl::Status CheckIdentity(std::string_view chain_name, std::string_view chain_pem,
                           std::string_view key_name, std::string_view key_pem);

// internal::ParseToken, also refusing one that is too long.
absl::StatusOr<std::string> ReadToken(std::string_view name, std::string_view text);

}  // namespace tensorwell
