#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tensorwell::server {

// What one stream holds of something that has run out: places, threads or bytes.
struct Claim {
  const void* client = nullptr;
  uint64_t amount = 0;
};

// The claims that must go so that `wanted` can be met, when all but `shortfall` of it is free.
// Empty if it should be refused instead. `claims` are in order of age, the oldest first.
//
// Only a client that would hold at most half may displace others, and only those that hold more
// than it would: so one that is displaced cannot displace it back. The client that holds the most
// loses first, its largest claim and then its newest.
std::vector<size_t> ChooseVictims(std::span<const Claim> claims, const Claim& wanted,
                                  uint64_t shortfall);

}  // namespace tensorwell::server
