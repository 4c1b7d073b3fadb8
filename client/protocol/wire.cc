#include "tensorwell/client/protocol/wire.h"

#include <algorithm>
#include <utility>

namespace tensorwell::client_internal {
namespace {

// Walks over the pieces. Each read is false if the message ends first.
class WireCursor {
 public:
  explicit WireCursor(Pieces pieces) : rest_(pieces) {}

  bool AtEnd() {
    while (piece_.empty() && !rest_.empty()) {
      piece_ = rest_.front();
      rest_ = rest_.subspan(1);
    }
    return piece_.empty();
  }

  bool ReadValue(uint64_t type, Field& field) {
    field.number = 0;
    field.bytes.clear();
    switch (type) {
      case kVarint:
        return ReadVarint(field.number);
      case kFixed64:
        return ReadFixed(64, field.number);
      case kFixed32:
        return ReadFixed(32, field.number);
      case kDelimited:
        return ReadVarint(field.number) && ReadBytes(field.number, field.bytes);
      default:  // Groups, which proto3 does not have.
        return false;
    }
  }

  bool ReadVarint(uint64_t& value) {
    value = 0;
    for (int shift = 0; shift < 64 && !AtEnd(); shift += 7) {
      const uint64_t byte = TakeByte();
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80) return true;
    }
    return false;
  }

 private:
  bool ReadFixed(int bits, uint64_t& value) {
    for (int shift = 0; shift < bits; shift += 8) {
      if (AtEnd()) return false;
      value |= TakeByte() << shift;
    }
    return true;
  }

  bool ReadBytes(uint64_t size, std::vector<std::span<const std::byte>>& pieces) {
    for (uint64_t left = size; left > 0; left -= pieces.back().size()) {
      if (AtEnd()) return false;
      pieces.push_back(Take(std::min<uint64_t>(left, piece_.size())));
    }
    return true;
  }

  std::span<const std::byte> Take(size_t size) {
    return std::exchange(piece_, piece_.subspan(size)).first(size);
  }
  uint64_t TakeByte() { return std::to_integer<uint64_t>(Take(1).front()); }

  std::span<const std::byte> piece_;
  Pieces rest_;
};

void AppendVarint(uint64_t value, std::string& bytes) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

}  // namespace

bool ReadFields(Pieces message, absl::FunctionRef<bool(const Field&)> read) {
  Field field;
  for (WireCursor cursor(message); !cursor.AtEnd();) {
    if (!cursor.ReadVarint(field.tag) || field.tag >> 3 == 0 || field.tag >> 32 != 0 ||
        !cursor.ReadValue(field.tag & 7, field) || !read(field)) {
      return false;
    }
  }
  return true;
}

bool ReadRepeated(const Field& field, WireType type, std::vector<int64_t>& values) {
  if ((field.tag & 7) == type) values.push_back(static_cast<int64_t>(field.number));
  Field value;
  for (WireCursor cursor(field.bytes); !cursor.AtEnd();) {
    if (!cursor.ReadValue(type, value)) return false;
    values.push_back(static_cast<int64_t>(value.number));
  }
  return true;
}

std::string Gather(Pieces pieces) {
  std::string bytes;
  for (const std::span<const std::byte> piece : pieces) bytes += RawBytes(piece);
  return bytes;
}

void WriteVarint(uint64_t field, uint64_t value, std::string& message) {
  AppendVarint(Tag(field, kVarint), message);
  AppendVarint(value, message);
}

void WriteDouble(uint64_t field, double value, std::string& message) {
  AppendVarint(Tag(field, kFixed64), message);
  message += RawBytes(std::span<const double>(&value, 1));
}

void WriteLength(uint64_t field, uint64_t size, std::string& message) {
  AppendVarint(Tag(field, kDelimited), message);
  AppendVarint(size, message);
}

void WriteBytes(uint64_t field, std::string_view bytes, std::string& message) {
  WriteLength(field, bytes.size(), message);
  message += bytes;
}

void WritePackedVarints(uint64_t field, std::span<const int64_t> values, std::string& message) {
  std::string packed;
  for (const int64_t value : values) AppendVarint(static_cast<uint64_t>(value), packed);
  WriteBytes(field, packed, message);
}

}  // namespace tensorwell::client_internal
