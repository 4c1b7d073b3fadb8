// The servers that the real one is compared with, and the worker that calls them all.
//
//   benchmark-wire client|transport-server|plain-server

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "grpc/health/v1/health.grpc.pb.h"
#include "grpcpp/grpcpp.h"
#include "tensorwell/client/client.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/server/server.h"
#include "tensorwell/tests/benchmarks/worker.h"
#include "tensorwell/v1/tensor_service.grpc.pb.h"

namespace tensorwell::benchmarks {
namespace {

constexpr char kAnyLoopbackPort[] = "127.0.0.1:0";

// The product's server, but it neither generates nor hashes. Its buffers hold zeros.
absl::Status ServeTransport() {
  std::mutex mutex;
  std::map<size_t, uint64_t> checksums;
  const auto leave_unfilled = [&](const Reader&, uint64_t, std::span<std::byte> out,
                                  const Cancellation&) -> absl::StatusOr<uint64_t> {
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] = checksums.try_emplace(out.size());
    if (is_new) entry->second = ChunkChecksum(out);
    return entry->second;
  };
  TW_ASSIGN_OR_RETURN(const auto running, server::Server::Start({.listen = kAnyLoopbackPort,
                                                                 .fill_block = leave_unfilled}));
  return AnswerRequests("listening on " + running->address(), {});
}

// gRPC as its tutorial has it, sending one ready message until the range's bytes have gone.
class PlainService final : public v1::TensorService::Service {
  grpc::Status GenerateTensor(grpc::ServerContext*, const v1::GenerateTensorRequest* request,
                              grpc::ServerWriter<v1::GenerateTensorResponse>* writer) override {
    v1::GenerateTensorResponse response;
    response.set_data(std::string(kDefaultChunkBytes, 'x'));
    for (uint64_t sent = 0; sent < request->range().count(); sent += kDefaultChunkBytes) {
      if (!writer->Write(response)) return grpc::Status::CANCELLED;
    }
    return grpc::Status::OK;
  }
};

absl::Status ServePlain() {
  PlainService service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(kAnyLoopbackPort, grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> running = builder.BuildAndStart();
  if (!running) return absl::UnavailableError("cannot listen on loopback");
  return AnswerRequests("listening on 127.0.0.1:" + std::to_string(port), {});
}

std::shared_ptr<grpc::Channel> StockChannel(const std::string& address) {
  grpc::ChannelArguments options;
  options.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), options);
}

absl::Status Checked(const grpc::Status& status) {
  return status.ok() ? absl::OkStatus() : absl::UnavailableError(status.error_message());
}

absl::Status CheckSize(uint64_t received, uint64_t expected) {
  if (received == expected) return absl::OkStatus();
  return absl::DataLossError(absl::StrFormat("got %d bytes, not %d", received, expected));
}

absl::Status ReadWithStub(v1::TensorService::Stub& stub, const v1::GenerateTensorRequest& request,
                          uint64_t bytes) {
  grpc::ClientContext context;
  const auto reader = stub.GenerateTensor(&context, request);
  uint64_t received = 0;
  for (v1::GenerateTensorResponse response; reader->Read(&response);) {
    received += response.data().size();
  }
  TW_RETURN_IF_ERROR(Checked(reader->Finish()));
  return CheckSize(received, bytes);
}

// ADDRESS BYTES -> bytes per second from the plain server.
absl::StatusOr<Samples> MeasurePlainStream(Arguments arguments) {
  TW_ASSIGN_OR_RETURN(const int64_t bytes, ParseCount(arguments[1]));
  const auto stub = v1::TensorService::NewStub(StockChannel(arguments[0]));
  v1::GenerateTensorRequest request;
  request.mutable_range()->set_count(bytes);
  return MeasureRate(bytes, 0, [&] { return ReadWithStub(*stub, request, bytes); });
}

// ADDRESS RECIPE BYTES -> bytes per second through the client library, which checks every chunk.
absl::StatusOr<Samples> MeasureStream(Arguments arguments) {
  TW_ASSIGN_OR_RETURN(const auto client, Client::Connect({.servers = {arguments[0]}}));
  TW_ASSIGN_OR_RETURN(const Spec spec, ParseRecipe(arguments[1]));
  TW_ASSIGN_OR_RETURN(const int64_t bytes, ParseCount(arguments[2]));
  return MeasureRate(bytes, 0, [&] {
    uint64_t received = 0;
    TW_RETURN_IF_ERROR(client->Visit({spec}, [&](uint64_t, std::span<const std::byte> data) {
      received += data.size();
      return absl::OkStatus();
    }));
    return CheckSize(received, bytes);
  });
}

using RemoteCall = std::function<absl::Status()>;

// Makes the calls in turn, `turns` times after a few to connect, and returns each one's seconds.
absl::StatusOr<Samples> TimeCalls(const std::vector<RemoteCall>& calls, int64_t turns,
                                  std::chrono::microseconds pause) {
  constexpr int64_t kWarmUpTurns = 10;
  Samples seconds;
  for (int64_t turn = -kWarmUpTurns; turn < turns; ++turn) {
    for (const RemoteCall& call : calls) {
      const Stopwatch stopwatch;
      TW_RETURN_IF_ERROR(call());
      if (turn >= 0) seconds.push_back(stopwatch.seconds());
      std::this_thread::sleep_for(pause);
    }
  }
  return seconds;
}

constexpr int64_t kSmallElements = 1024;

RemoteCall SmallFetch(const Client& client) {
  return [&client] { return client.Fetch({Spec{.shape = {kSmallElements}}}).status(); };
}

// ADDRESS batch|calls -> the seconds of 1,000 different tensors of 4 KB.
absl::StatusOr<Samples> MeasureSmallTensors(Arguments arguments) {
  TW_ASSIGN_OR_RETURN(const auto client, Client::Connect({.servers = {arguments[0]}}));
  std::vector<Request> requests(1000, {Spec{.shape = {kSmallElements}}});
  for (size_t i = 0; i < requests.size(); ++i) requests[i].spec.name = "t" + std::to_string(i);
  const auto fetch = [&] {
    if (arguments[1] == "batch") return client->FetchAll(requests).status();
    for (const Request& request : requests) TW_RETURN_IF_ERROR(client->Fetch(request).status());
    return absl::OkStatus();
  };
  TW_RETURN_IF_ERROR(client->CheckHealth());
  const Stopwatch stopwatch;
  TW_RETURN_IF_ERROR(fetch());
  return Samples{stopwatch.seconds()};
}

// ADDRESS library|stub TURNS -> the seconds of a 4 KB call and of a health check, alternately.
absl::StatusOr<Samples> MeasureIdleCalls(Arguments arguments) {
  TW_ASSIGN_OR_RETURN(const int64_t turns, ParseCount(arguments[2]));
  if (arguments[1] == "library") {
    TW_ASSIGN_OR_RETURN(const auto client, Client::Connect({.servers = {arguments[0]}}));
    return TimeCalls({SmallFetch(*client), [&] { return client->CheckHealth(); }}, turns, {});
  }
  const auto channel = StockChannel(arguments[0]);
  const auto tensors = v1::TensorService::NewStub(channel);
  const auto health = grpc::health::v1::Health::NewStub(channel);
  v1::GenerateTensorRequest request;
  request.mutable_spec()->set_dtype(v1::DTYPE_FLOAT32);
  request.mutable_spec()->add_shape(kSmallElements);
  const auto fetch = [&] {
    return ReadWithStub(*tensors, request, kSmallElements * sizeof(float));
  };
  const auto check = [&] {
    grpc::ClientContext context;
    grpc::health::v1::HealthCheckResponse response;
    return Checked(health->Check(&context, {}, &response));
  };
  return TimeCalls({fetch, check}, turns, {});
}

// ADDRESS same|other TURNS -> the seconds of 4 KB calls, while that client reads a bulk stream.
absl::StatusOr<Samples> MeasureBusyCalls(Arguments arguments) {
  TW_ASSIGN_OR_RETURN(const int64_t turns, ParseCount(arguments[2]));
  TW_ASSIGN_OR_RETURN(const auto client, Client::Connect({.servers = {arguments[0]}}));
  TW_ASSIGN_OR_RETURN(const auto other, Client::Connect({.servers = {arguments[0]}}));
  TW_ASSIGN_OR_RETURN(const Spec bulk, ParseRecipe("float32[68719476736] normal"));
  const Client& bulk_client = arguments[1] == "same" ? *client : *other;

  std::atomic<bool> flowing = false;
  std::atomic<bool> finished = false;
  std::future<absl::Status> stream = std::async(std::launch::async, [&] {
    return bulk_client.Visit({bulk}, [&](uint64_t, std::span<const std::byte>) {
      flowing = true;
      return finished ? absl::AbortedError("enough") : absl::OkStatus();
    });
  });
  constexpr std::chrono::milliseconds kPause(1);
  while (!flowing && stream.wait_for(kPause) == std::future_status::timeout) {
  }
  // Without a pause, most calls would fall into the moments when the machine is free.
  absl::StatusOr<Samples> seconds = TimeCalls({SmallFetch(*client)}, turns, kPause);
  finished = true;
  const absl::Status end = stream.get();
  if (absl::IsAborted(end)) return seconds;
  return absl::InternalError("the bulk stream ended before the calls did: " + end.ToString());
}

absl::Status Main(Arguments arguments) {
  const std::string role = arguments.empty() ? "" : arguments[0];
  if (role == "transport-server") return ServeTransport();
  if (role == "plain-server") return ServePlain();
  if (role != "client") {
    return Invalid("the role is %s; use client, transport-server or plain-server", Quote(role));
  }
  return AnswerRequests(grpc::Version(), {{"stream", {3, MeasureStream}},
                                          {"plain-stream", {2, MeasurePlainStream}},
                                          {"small-tensors", {2, MeasureSmallTensors}},
                                          {"idle-calls", {3, MeasureIdleCalls}},
                                          {"busy-calls", {3, MeasureBusyCalls}}});
}

}  // namespace
}  // namespace tensorwell::benchmarks

int main(int argc, char** argv) {
  return tensorwell::benchmarks::RunProgram(argc, argv, tensorwell::benchmarks::Main);
}
