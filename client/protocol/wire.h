#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

// Protobuf's encoding, for the few messages that a client uses. The library would copy a response's
// data once more, and the Python package must build without it.
namespace tensorwell::client_internal {

// One message, cut anywhere.
using Pieces = std::span<const std::span<const std::byte>>;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t Tag(uint64_t field, WireType type) { return field << 3 | type; }

struct Field {
  uint64_t tag = 0;
  uint64_t number = 0;                            // For a delimited field, its length.
  std::vector<std::span<const std::byte>> bytes;  // Of a delimited field. Points into the message.
};

// Gives each field to `read`. False if the message is malformed, or as soon as `read` is false.
// Safe on any input.
bool ReadFields(Pieces message, absl::FunctionRef<bool(const Field&)> read);

// Appends one value of a repeated field of `type`, or all that a packed one holds.
bool ReadRepeated(const Field& field, WireType type, std::vector<int64_t>& values);

// The pieces in one string.
std::string Gather(Pieces pieces);

// Each of these appends a field to `message`.
void WriteVarint(uint64_t field, uint64_t value, std::string& message);
void WriteDouble(uint64_t field, double value, std::string& message);
void WriteBytes(uint64_t field, std::string_view bytes, std::string& message);
void WritePackedVarints(uint64_t field, std::span<const int64_t> values, std::string& message);

// Appends the start of a delimited field, whose `size` bytes must follow.
void WriteLength(uint64_t field, uint64_t size, std::string& message);

// The little-endian bytes of `values`, which is also how a packed field of fixed size holds them.
template <class T>
std::string_view RawBytes(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace tensorwell::client_internal
