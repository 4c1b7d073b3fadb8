// Uses what the docs of 0.2.0 added to tensorwell::client, in-process and with the named server.

#include <chrono>
#include <vector>

#include "../../../0.1.0/cpp/expect.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/recipe.h"

namespace released {
namespace {

namespace tw = tensorwell;

void UseBatches(const tw::Client& client) {
  const tw::Spec spec = Must(tw::ParseRecipe(kRecipe));
  const std::vector<tw::Request> requests = {
      {Must(tw::ParseRecipe("int4_x2[4,2] uniform | sparse(2,4)")),
       {{.indices = tw::IndexArray({3, 0})}}},
      {spec}};
  const std::vector<tw::Tensor> tensors = Must(client.FetchAll(requests));
  Expect(tensors.at(0).bytes().size() == 4 && Sha256Hex(tensors.at(1).bytes()) == kDigest);

  std::vector<std::byte> bytes[2];
  Must(client.VisitAll(requests, [&](size_t index, uint64_t, std::span<const std::byte> data) {
    bytes[index].insert(bytes[index].end(), data.begin(), data.end());
    return absl::OkStatus();
  }));
  Expect(Sha256Hex(bytes[0]) == Must(client.Digest(requests[0])) && Sha256Hex(bytes[1]) == kDigest);

  const auto named = Must(client.FetchAll(Must(tw::Plan::Create({{"w", spec}, {"x", "int8[3]"}}))));
  Expect(named.size() == 2 && Sha256Hex(named.at("w").bytes()) == kDigest);
}

}  // namespace
}  // namespace released

int main(int argc, char** argv) {
  using tensorwell::Client;
  released::Expect(argc == 2);
  released::UseBatches(*Client::InProcess());
  released::UseBatches(*released::Must(Client::Connect(
      {.servers = {argv[1]}, .retry = {.connect_timeout = std::chrono::seconds(60)}})));
}
