#include "tensorwell/tests/benchmarks/limits.h"

namespace tensorwell::benchmarks {

#ifdef __x86_64__

// Twelve chains hide the latency. The operand is not zero, nor the same as the other, as a CPU may
// take a short cut for either.
#define TW_INSTRUCTION_LOOP(instruction, registers)                                             \
  [] {                                                                                          \
    static constexpr uint32_t kOperand = 0xD2511F53;                                            \
    int64_t turns = InstructionLoop::kInstructions / 48;                                        \
    asm volatile(                                                                               \
        ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12\n"                                                 \
        "vpbroadcastd %1, %%" registers                                                         \
        "\\r\n"                                                                                 \
        ".endr\n"                                                                               \
        "1: .rept 4\n"                                                                          \
        ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction " %%" registers "12, %%" registers     \
        "\\r, %%" registers                                                                     \
        "\\r\n"                                                                                 \
        ".endr\n"                                                                               \
        ".endr\n"                                                                               \
        "dec %0\n"                                                                              \
        "jnz 1b\n"                                                                              \
        "vzeroupper"                                                                            \
        : "+r"(turns)                                                                           \
        : "m"(kOperand)                                                                         \
        : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
          "xmm10", "xmm11", "xmm12");                                                           \
  }

InstructionLoop XorLoop(std::string_view target) {
  if (target == "AVX2") return {TW_INSTRUCTION_LOOP("vpxor", "ymm"), 4};
  if (target == "AVX3") return {TW_INSTRUCTION_LOOP("vpxorq", "zmm"), 8};
  return {};
}

#else

InstructionLoop XorLoop(std::string_view) { return {}; }

#endif

}  // namespace tensorwell::benchmarks
