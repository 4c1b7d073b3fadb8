// The workers for the peers that are C++ headers, compiled for the machine at hand.
//
//   benchmark-peers random123|mt19937

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <string>

#include "tensorwell/tests/benchmarks/buffer.h"
#include "tensorwell/tests/benchmarks/worker.h"

#ifdef TENSORWELL_HAVE_RANDOM123
#include <Random123/philox.h>

#include <Random123/boxmuller.hpp>
#include <Random123/uniform.hpp>
#endif

namespace tensorwell::benchmarks {
namespace {

// Fills a buffer with new values. Empty if the peer does not have the work.
using Filler = std::function<void(std::span<std::byte>)>;

// `make(position)` gives the next few bytes.
template <class Make>
Filler Repeat(Make make) {
  return [make, done = uint64_t{0}](std::span<std::byte> out) mutable {
    // The stores could alias the captures, but not these copies, which can stay in registers.
    Make local = make;
    const uint64_t first = done;
    constexpr size_t kSize = sizeof(local(0));
    const size_t count = out.size() / kSize;
    std::byte* const data = out.data();
    for (size_t i = 0; i < count; ++i) {
      const auto value = local(first + i);
      std::memcpy(data + i * kSize, &value, kSize);
    }
    std::construct_at(&make, local);
    done += count;
  };
}

template <class Distribution>
Filler FromMt19937(Distribution distribution) {
  return Repeat(
      [distribution, engine = std::mt19937()](uint64_t) mutable { return distribution(engine); });
}

Filler Mt19937(const std::string& work) {
  if (work == "uint32 bits") {
    return FromMt19937([](std::mt19937& engine) { return static_cast<uint32_t>(engine()); });
  }
  if (work == "float32 uniform") return FromMt19937(std::uniform_real_distribution<float>());
  if (work == "float64 uniform") return FromMt19937(std::uniform_real_distribution<double>());
  if (work == "int32 uniform(0,100)") return FromMt19937(std::uniform_int_distribution(0, 99));
  if (work == "float32 normal") return FromMt19937(std::normal_distribution<float>());
  if (work == "float64 normal") return FromMt19937(std::normal_distribution<double>());
  if (work == "float32 gamma(2.5)") return FromMt19937(std::gamma_distribution<float>(2.5));
  if (work == "int32 poisson(40)") return FromMt19937(std::poisson_distribution(40));
  return {};
}

#ifdef TENSORWELL_HAVE_RANDOM123

using Block = r123::Philox4x32::ctr_type;

template <class Convert>
Filler FromPhilox(Convert convert) {
  return Repeat([convert](uint64_t position) {
    const Block counter = {
        {static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32), 0, 0}};
    return convert(r123::Philox4x32()(counter, {{42, 0}}));
  });
}

Filler Random123(const std::string& work) {
  if (work == "uint32 bits") return FromPhilox([](Block block) { return block; });
  if (work == "float32 uniform") {
    return FromPhilox([](Block block) { return r123::u01all<float>(block); });
  }
  if (work == "int32 uniform(0,100)") {
    // It has no integer ranges. This is the cheapest way to one, and slightly biased.
    return FromPhilox([](Block block) {
      for (uint32_t& word : block) word = (uint64_t{word} * 100) >> 32;
      return block;
    });
  }
  if (work == "float32 normal") {
    return FromPhilox([](Block block) {
      return std::array{r123::boxmuller(block[0], block[1]), r123::boxmuller(block[2], block[3])};
    });
  }
  return {};
}

#endif

absl::Status Answer(const std::string& greeting, Filler (*peer)(const std::string&)) {
  Buffer buffer;
  // DTYPE DISTRIBUTION ELEMENTS MILLISECONDS -> elements per second.
  const auto measure = [&](Arguments arguments) -> absl::StatusOr<Samples> {
    const Filler fill = peer(arguments[0] + " " + arguments[1]);
    if (!fill) return Samples{};
    TW_ASSIGN_OR_RETURN(const DType dtype, ParseDType(arguments[0]));
    TW_ASSIGN_OR_RETURN(const int64_t count, ParseCount(arguments[2]));
    TW_ASSIGN_OR_RETURN(const int64_t milliseconds, ParseCount(arguments[3]));
    TW_ASSIGN_OR_RETURN(const std::span<std::byte> out, buffer.Take(count * dtype.size()));
    return MeasureRate(count, milliseconds, [&] {
      fill(out);
      return absl::OkStatus();
    });
  };
  return AnswerRequests(greeting, {{"fill", {4, measure}}});
}

absl::Status Main(Arguments arguments) {
  const std::string peer = arguments.empty() ? "" : arguments[0];
  const std::string compiler = "built by " TENSORWELL_COMPILER " with `-O3 -march=native`";
  if (peer == "mt19937") return Answer(compiler, Mt19937);
  if (peer != "random123") return Invalid("the peer is %s; use random123 or mt19937", Quote(peer));
#ifdef TENSORWELL_HAVE_RANDOM123
  return Answer(compiler, Random123);
#else
  return AnswerRequests("missing: CMake did not find Random123/philox.h", {});
#endif
}

}  // namespace
}  // namespace tensorwell::benchmarks

int main(int argc, char** argv) {
  return tensorwell::benchmarks::RunProgram(argc, argv, tensorwell::benchmarks::Main);
}
