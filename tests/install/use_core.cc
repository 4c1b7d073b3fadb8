// Generates the tensor of a recipe in this process, and prints its SHA-256.

#include <iostream>

#include "tensorwell/core/sha256.h"
#include "tensorwell/core/tensor.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: use_core RECIPE\n";
    return 2;
  }
  const absl::StatusOr<tensorwell::Tensor> tensor = tensorwell::Generate(argv[1]);
  if (!tensor.ok()) {
    std::cerr << tensor.status() << "\n";
    return 1;
  }
  std::cout << tensorwell::Sha256Hex(tensor->bytes()) << "\n";
}
