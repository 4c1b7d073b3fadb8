#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// What the headers of every file format share.
#include "tensorwell/core/status.h"

namespace tensorwell::internal {

inline absl::Status TruncatedHeader() {
  return Invalid("the file is truncated: it ends in its header");
}

// These two are for a length field, which has up to 8 bytes.
inline uint64_t DecodeLittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value |= uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  return value;
}

inline std::string EncodeLittleEndian(uint64_t value, size_t byte_count) {
  std::string bytes(byte_count, '\0');
  for (size_t i = 0; i < byte_count; ++i) bytes[i] = static_cast<char>(value >> (8 * i));
  return bytes;
}

}  // namespace tensorwell::internal
