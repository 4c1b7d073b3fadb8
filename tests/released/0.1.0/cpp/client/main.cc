// Uses all that tensorwell::client 0.1.0 installed, in-process and with the server that is named.

#include <algorithm>
#include <chrono>

#include "../expect.h"
#include "tensorwell/client/client.h"
#include "tensorwell/client/options.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"

namespace released {
namespace {

namespace tw = tensorwell;
using namespace std::chrono_literals;

void UseCalls(const tw::Client& client) {
  const tw::Tensor tensor = Must(client.Fetch(kRecipe));
  Expect(tw::Sha256Hex(tensor.bytes()) == kDigest);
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
    Expect(offset == 24 + bytes.size() && data.size() <= 16);
    bytes.insert(bytes.end(), data.begin(), data.end());
    return absl::OkStatus();
  }));
  Expect(std::ranges::equal(bytes, expected));

  Must(client.CheckHealth());
  cancellation.Cancel();
  Expect(absl::IsCancelled(client.Digest(request, {&cancellation, {}}).status()));
}

void UseInProcess() {
  UseCalls(*tw::Client::InProcess(tw::InProcessOptions{.threads = 2, .chunk_bytes = 16}));
  const std::unique_ptr<tw::Client> client = tw::Client::InProcess();
  const std::vector<tw::ServerInfo> infos = Must(client->GetInfo());
  Expect(infos.size() == 1 && infos[0].address.empty() && infos[0].limits.empty());
}

void UseRemote(const std::string& address) {
  const tw::RetryOptions retry{.connect_timeout = 60s,
                               .retry_timeout = 60s,
                               .silence_timeout = 60s,
                               .initial_backoff = 10ms,
                               .max_backoff = 1s};
  tw::RemoteOptions options{.servers = {address},
                            .tls = {},
                            .token = {},
                            .chunk_bytes = 16,
                            .retry = retry,
                            .on_retry = [](const absl::Status& failure) { Must(failure); }};
  const std::unique_ptr<tw::Client> client = Must(tw::Client::Connect(options));
  UseCalls(*client);

  const tw::ServerInfo info = Must(client->GetInfo(tw::CallOptions())).at(0);
  Expect(info.address == address && !info.version.empty() && info.stream_versions.at(0) == 1);
  Expect(!info.vector_target.empty() && info.thread_count >= 1 && !info.grpc_version.empty());
  Expect(std::ranges::count(info.limits, std::pair<std::string, tw::Number>("max_streams", 1024)) ==
         1);

  options.tls = tw::TlsOptions{.root_certificates = "not PEM",
                               .certificate_chain = {},
                               .private_key = {},
                               .server_name = "localhost"};
  Expect(absl::IsInvalidArgument(tw::Client::Connect(options).status()));
}

}  // namespace
}  // namespace released

int main(int argc, char** argv) {
  released::Expect(argc == 2);
  released::UseInProcess();
  released::UseRemote(argv[1]);
}
