// Uses what the docs of 0.1.0 show of tensorwell::client, in-process and with the named server.

#include <algorithm>
#include <chrono>

#include "../expect.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/recipe.h"

namespace released {
namespace {

namespace tw = tensorwell;
using namespace std::chrono_literals;

void UseCalls(const tw::Client& client, size_t chunk_bytes = 1 << 20) {
  const tw::Tensor tensor = Must(client.Fetch(kRecipe));
  Expect(Sha256Hex(tensor.bytes()) == kDigest);
  const tw::Spec spec = Must(tw::ParseRecipe(kRecipe));
  Expect(Must(client.Digest({spec})) == kDigest);

  const tw::Request request{.spec = spec, .window = {{.start = 2}}, .range = {.first = 6}};
  const std::span<const std::byte> expected = tensor.bytes().last(24);
  uint64_t done = 0;
  tw::Cancellation cancellation;
  const tw::CallOptions options{.cancellation = &cancellation,
                                .progress = [&](uint64_t bytes) { done = bytes; }};
  Expect(std::ranges::equal(Must(client.Fetch(request, options)).bytes(), expected) && done == 24);

  std::vector<float> values(6);
  Must(client.Fill(request, std::span(values)));
  Expect(std::ranges::equal(std::as_bytes(std::span(values)), expected));
  std::vector<std::byte> bytes(24);
  Must(client.Fill({spec, request.window, request.range}, std::span(bytes), options));
  Expect(std::ranges::equal(bytes, expected));
  std::vector<int32_t> integers(6);
  Expect(absl::IsInvalidArgument(client.Fill(request, std::span(integers), options)));

  bytes.clear();
  Must(client.Visit(request, [&](uint64_t offset, std::span<const std::byte> data) {
    Expect(offset == 24 + bytes.size() && data.size() <= chunk_bytes);
    bytes.insert(bytes.end(), data.begin(), data.end());
    return absl::OkStatus();
  }));
  Expect(std::ranges::equal(bytes, expected));

  cancellation.Cancel();
  Expect(absl::IsCancelled(client.Digest(request, {.cancellation = &cancellation}).status()));
}

void UseRemote(const std::string& address) {
  tw::RemoteOptions options{.servers = {address},
                            .tls = {},
                            .token = {},
                            .chunk_bytes = 16,
                            .retry = {.connect_timeout = 60s,
                                      .retry_timeout = 60s,
                                      .silence_timeout = 60s,
                                      .initial_backoff = 10ms,
                                      .max_backoff = 1s},
                            .on_retry = [](const absl::Status& failure) { Must(failure); }};
  const std::unique_ptr<tw::Client> client = Must(tw::Client::Connect(options));
  UseCalls(*client, options.chunk_bytes);

  options.tls = {.root_certificates = "not PEM",
                 .certificate_chain = {},
                 .private_key = {},
                 .server_name = "localhost"};
  Expect(absl::IsInvalidArgument(tw::Client::Connect(options).status()));
}

}  // namespace
}  // namespace released

int main(int argc, char** argv) {
  released::Expect(argc == 2);
  released::UseCalls(*tensorwell::Client::InProcess());
  released::UseRemote(argv[1]);
}
