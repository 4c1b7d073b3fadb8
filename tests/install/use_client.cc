// Fetches the tensor of a recipe, from a server if one is named, and prints its SHA-256.

#include <iostream>
#include <memory>

#include "tensorwell/client/client.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"

namespace {

absl::Status Run(const char* recipe, const char* server) {
  std::unique_ptr<tensorwell::Client> client = tensorwell::Client::InProcess();
  if (server != nullptr) {
    TW_ASSIGN_OR_RETURN(client, tensorwell::Client::Connect({.servers = {server}}));
  }
  TW_ASSIGN_OR_RETURN(const tensorwell::Tensor tensor, client->Fetch(recipe));
  std::cout << tensorwell::Sha256Hex(tensor.bytes()) << "\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: use_client RECIPE [SERVER]\n";
    return 2;
  }
  const absl::Status status = Run(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
