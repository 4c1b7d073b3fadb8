// Writes the bytes of "float32[1000] normal seed=42".

#include <cstdio>

#include "tensorwell/core/element.h"

int main() {
  const tensorwell::Elements x{.seed = 42};
  for (int i = 0; i < 1000; ++i) {
    const float value = x.Normal<float>(i);
    if (std::fwrite(&value, sizeof(value), 1, stdout) != 1) return 1;
  }
}
