#pragma once

#include <random>

#include "tensorwell/client/client.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/tests/support/testing.h"

// Requests for the client's tests, and what they should return.
namespace tensorwell::test {

// Patient enough for a sanitized build on a busy machine.
inline RemoteOptions Patient(std::vector<std::string> servers, size_t chunk_bytes = 0) {
  return {.servers = std::move(servers),
          .chunk_bytes = chunk_bytes,
          .retry = {.connect_timeout = std::chrono::seconds(60),
                    .silence_timeout = std::chrono::seconds(60)}};
}

inline Request Whole(std::string_view recipe) { return {Must(ParseRecipe(recipe))}; }

inline std::string Expected(const Request& request) {
  return Must(Client::InProcess()->Digest(request));
}

// Visits, checking that the chunks are in order, whole and no larger than asked.
inline std::string VisitAndHash(const Client& client, const Request& request,
                                size_t chunk_bytes = 0,
                                const std::function<void(uint64_t offset)>& before_chunk = {}) {
  const DType dtype = request.spec.dtype;
  uint64_t next = request.range.first * dtype.size();
  Sha256 hash;
  Must(client.Visit(request, [&](uint64_t offset, std::span<const std::byte> data) {
    if (before_chunk) before_chunk(offset);
    EXPECT_EQ(offset, next);
    EXPECT_FALSE(data.empty());
    EXPECT_EQ(data.size() % dtype.size(), 0);
    EXPECT_LE(data.size(), ElementsPerChunk(chunk_bytes, dtype) * dtype.size());
    next += data.size();
    hash.Update(data);
    return absl::OkStatus();
  }));
  return hash.FinishHex();
}

class RandomRequests {
 public:
  uint64_t Below(uint64_t limit) { return engine_() % limit; }

  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  Request Next() {
    Request request = Whole(OneOf<const char*>({
        "bool[] bernoulli(0.3)",
        "int8[]",
        "uint16[] bits",
        "int32[] poisson(40)",
        "int64[] uniform(-5,3e9)",
        "uint64[]",
        "float8_e4m3fn[] normal(0,200)",
        "float16[] uniform(-1,1)",
        "bfloat16[] normal(0,0.02) name=\"a b\"",
        "float32[] gamma(0.5)",
        "float32[] truncated_normal(0,1,-2,2) offset=18446744073709551610",
        "float32[] engine=threefry2x32",
        "float64[] beta(2,3)",
        "float64[] constant(-0.0)",
        "complex64[] normal",
        "complex128[]",
        "S5[]",
        "float32[] uniform profile=tensorflow(seed2=7)",
        "float32[] uniform profile=torch",
    }));
    Spec& spec = request.spec;
    spec.seed = spec.profile ? Below(1000) : engine_();
    for (uint64_t rank = Below(4); rank > 0; --rank) {
      const auto size = static_cast<int64_t>(Below(20) == 0 ? 0 : 1 + Below(24));
      spec.shape.push_back(size);
      request.window.push_back(Slice(size));
    }
    request.window.resize(Below(spec.shape.size() + 1));
    if (Below(5) == 0) request.window.push_back({.new_axis = true});
    if (Below(3) == 0) {
      const uint64_t count =
          Must(Must(Generator::Create(spec)).Open(request.window)).element_count();
      request.range.first = Below(count + 1);
      if (Below(2) == 0) request.range.count = Below(count - request.range.first + 1);
    }
    return request;
  }

 private:
  AxisSlice Slice(int64_t size) {
    if (size == 0) return {};
    const auto start = static_cast<int64_t>(Below(size));
    if (Below(5) == 0) return {.start = start, .drop = true};
    return {.start = start, .step = OneOf<int64_t>({1, 1, 2, 5, -1, -3})};
  }

  std::mt19937_64 engine_{2024};
};

}  // namespace tensorwell::test
