#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct SHA256state_st;

namespace tensorwell {

// An incremental SHA-256.
class Sha256 {
 public:
  Sha256();

  void Update(std::span<const std::byte> data);

  // The digest as 64 lower-case hex digits. Call it once, last.
  std::string FinishHex();

 private:
  std::unique_ptr<SHA256state_st, void (*)(SHA256state_st*)> state_;
};

std::string Sha256Hex(std::span<const std::byte> data);

}  // namespace tensorwell
