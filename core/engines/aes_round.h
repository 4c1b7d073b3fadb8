#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

// AES's round, as FIPS 197 defines it, for the scalar target, on which Highway has none. Its time
// depends on the data, so it is not for secrets.
namespace tensorwell::internal::aes {

// Four columns, each with its first row in the lowest byte.
using State = std::array<uint32_t, 4>;

// In AES's field of 256 elements.
constexpr uint8_t Double(uint8_t x) { return static_cast<uint8_t>((x << 1) ^ ((x >> 7) * 0x1B)); }

inline constexpr std::array<uint8_t, 256> kSubstitutes = [] {
  // The powers of 3 are all the elements but 0, so the inverse of power i is power 255 - i.
  std::array<uint8_t, 256> powers = {1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] ^ Double(powers[i - 1]);
  std::array<uint8_t, 256> table = {};
  table.fill(0x63);
  for (size_t i = 0; i < 255; ++i) {
    for (int bits = 0; bits <= 4; ++bits) table[powers[i]] ^= std::rotl(powers[255 - i], bits);
  }
  return table;
}();
static_assert(kSubstitutes[0x53] == 0xED, "the standard's example");

// What a byte of the first row adds to its column, once substituted and mixed.
inline constexpr std::array<uint32_t, 256> kMixed = [] {
  std::array<uint32_t, 256> table = {};
  for (size_t i = 0; i < table.size(); ++i) {
    table[i] = (kSubstitutes[i] * 0x01010100U) ^ (Double(kSubstitutes[i]) * 0x01000001U);
  }
  return table;
}();

// The last round does not mix the columns.
template <bool kIsLast>
constexpr State Round(const State& state, State key) {
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) {
    const int column = i / 4, row = i % 4;
    const auto byte = static_cast<uint8_t>(state[(column + row) % 4] >> (8 * row));
    key[column] ^= std::rotl(kIsLast ? uint32_t{kSubstitutes[byte]} : kMixed[byte], 8 * row);
  }
  return key;
}

}  // namespace tensorwell::internal::aes
