#pragma once

#include <cstdint>
#include <string_view>

namespace tensorwell::benchmarks {

// A loop of independent vector instructions, which runs as fast as the CPU can issue them.
struct InstructionLoop {
  static constexpr int64_t kInstructions = 1'200'000;

  void (*run)() = nullptr;  // Null if there is none for the target.
  int lanes = 0;            // Of 64 bits.
};

// Xor, which every vector unit can do: no mix of operations is faster. `target` is one that
// VectorTargets() lists.
InstructionLoop XorLoop(std::string_view target);

}  // namespace tensorwell::benchmarks
