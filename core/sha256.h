#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace tensorwell {

// An incremental SHA-256.
class Sha256 {
 public:
  Sha256();

  void Update(std::span<const std::byte> data);

  // The digest as 64 lower-case hex digits. Call it once, last.
  std::string FinishHex();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256Hex(std::span<const std::byte> data);

}  // namespace tensorwell
