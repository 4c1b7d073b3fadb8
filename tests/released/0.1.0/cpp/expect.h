#pragma once

#include <openssl/sha.h>

#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <source_location>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"

// Checks that need no test framework, so that a bare installation can build these programs.
namespace released {

inline void Expect(bool holds, std::source_location at = std::source_location::current()) {
  if (holds) return;
  std::cerr << at.file_name() << ":" << at.line() << ": this no longer holds\n";
  std::exit(1);
}

inline void Must(const absl::Status& status,
                 std::source_location at = std::source_location::current()) {
  if (!status.ok()) std::cerr << status << "\n";
  Expect(status.ok(), at);
}

template <class T>
T Must(absl::StatusOr<T> result, std::source_location at = std::source_location::current()) {
  Must(result.status(), at);
  return *std::move(result);
}

inline std::string Sha256Hex(std::span<const std::byte> bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
  std::string hex;
  for (const unsigned char byte : digest) absl::StrAppendFormat(&hex, "%02x", byte);
  return hex;
}

// A tensor, and the SHA-256 of its bytes.
inline constexpr const char* kRecipe = "float32[4,6] normal(0,2) seed=42";
inline constexpr const char* kDigest =
    "f27d2a2256c6b1ce10d7cf2505f0fb3d219e038209718c7d88da8d46897a69a3";

}  // namespace released
