// Writes the library's own bits to standard output, for scripts/check-randomness.
//
//   randomness-feeder ENGINE one-stream|seeds|streams|planes COUNTER_OFFSET

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/status.h"
#include "tensorwell/tests/benchmarks/program.h"

namespace tensorwell::benchmarks {
namespace {

constexpr uint64_t kNeighbours = 16;
constexpr int64_t kWordsPerSource = int64_t{1} << 40;
constexpr size_t kWordsPerFill = 1024;

absl::StatusOr<Reader> OpenBits(Engine engine, uint64_t seed, uint64_t stream, uint64_t offset) {
  TW_ASSIGN_OR_RETURN(const Generator generator,
                      Generator::Create({.dtype = DType::kUint32,
                                         .shape = {kWordsPerSource},
                                         .distribution = Distribution{"bits"},
                                         .seed = seed,
                                         .stream = stream,
                                         .counter_offset = offset,
                                         .engine = engine}));
  return generator.Open();
}

// key(plane) of docs/spec/stream.md, for seed 0. The plane's words are that key's `bits`.
absl::StatusOr<uint64_t> PlaneKey(uint64_t plane) {
  constexpr uint64_t kKeyStream = 0x7477656C6C2D7631;
  uint64_t key = 0;
  if (plane == 0) return key;
  TW_ASSIGN_OR_RETURN(const Reader reader, OpenBits(Engine::kPhilox4x32, 0, kKeyStream, plane));
  TW_RETURN_IF_ERROR(reader.Fill(0, std::as_writable_bytes(std::span(&key, 1))));
  return key;
}

absl::StatusOr<std::vector<Reader>> OpenSources(Engine engine, std::string_view input,
                                                uint64_t offset) {
  std::vector<Reader> sources;
  for (uint64_t i = 0; i < (input == "one-stream" ? 1 : kNeighbours); ++i) {
    uint64_t seed = 0;
    uint64_t stream = 0;
    if (input == "seeds") {
      seed = i;
    } else if (input == "streams") {
      stream = i;
    } else if (input == "planes") {
      TW_ASSIGN_OR_RETURN(seed, PlaneKey(i));
    } else if (input != "one-stream") {
      return Invalid("the input is %s; use one-stream, seeds, streams or planes", Quote(input));
    }
    TW_ASSIGN_OR_RETURN(Reader reader, OpenBits(engine, seed, stream, offset));
    sources.push_back(std::move(reader));
  }
  return sources;
}

// Takes one word from each source in turn, until nobody reads any more.
absl::Status Feed(Arguments arguments) {
  uint64_t offset = 0;
  if (arguments.size() != 3 || !absl::SimpleAtoi(arguments[2], &offset)) {
    return Invalid("give an engine, an input and a counter offset");
  }
  TW_ASSIGN_OR_RETURN(const Engine engine, ParseEngine(arguments[0]));
  TW_ASSIGN_OR_RETURN(const std::vector<Reader> sources, OpenSources(engine, arguments[1], offset));
  std::vector<uint32_t> words(kWordsPerFill);
  std::vector<uint32_t> interleaved(kWordsPerFill * sources.size());
  for (uint64_t first = 0;; first += kWordsPerFill) {
    for (size_t s = 0; s < sources.size(); ++s) {
      TW_RETURN_IF_ERROR(sources[s].Fill(first, std::as_writable_bytes(std::span(words))));
      for (size_t i = 0; i < words.size(); ++i) interleaved[(i * sources.size()) + s] = words[i];
    }
    if (std::fwrite(interleaved.data(), sizeof(uint32_t), interleaved.size(), stdout) !=
        interleaved.size()) {
      return absl::OkStatus();
    }
  }
}

}  // namespace
}  // namespace tensorwell::benchmarks

int main(int argc, char** argv) {
  return tensorwell::benchmarks::RunProgram(argc, argv, tensorwell::benchmarks::Feed);
}
