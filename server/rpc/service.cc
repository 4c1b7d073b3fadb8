#include "tensorwell/server/rpc/service.h"

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "grpc/health/v1/health.pb.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/core/version.h"
#include "tensorwell/server/rpc/call.h"
#include "tensorwell/server/rpc/reflection.h"
#include "tensorwell/server/rpc/tensor_calls.h"

namespace tensorwell::server {
namespace {

using Context = grpc::GenericCallbackServerContext;

constexpr std::pair<std::string_view, RequestKind> kTensorMethods[] = {
    {"/tensorwell.v1.TensorService/GenerateTensor", RequestKind::kTensor},
    {"/tensorwell.v1.TensorService/GenerateTensors", RequestKind::kBatch},
    {"/tensorwell.v1.TensorService/DigestTensor", RequestKind::kDigest},
    {"/tensorwell.v1.TensorService/StreamDigest", RequestKind::kStreamDigest},
};

void Describe(const Runtime& runtime, v1::GetServerInfoResponse& info) {
  info.set_version(std::string(LibraryVersion()));
  for (uint32_t v = 1; v <= kLatestStreamVersion; ++v) info.add_stream_versions(v);
  info.set_vector_target(VectorTarget());
  info.set_thread_count(runtime.threads);
  info.set_grpc_version(grpc::Version());

  using Seconds = std::chrono::duration<double>;
  v1::Limits& limits = *info.mutable_limits();
  limits.set_memory_budget_bytes(runtime.limits.memory_budget);
  limits.set_max_streams(runtime.limits.max_streams);
  limits.set_max_heavy_streams(runtime.limits.max_heavy_streams);
  limits.set_max_request_bytes(runtime.limits.max_request_bytes);
  limits.set_max_work(runtime.limits.max_work);
  limits.set_max_chunk_bytes(kMaxBlockBytes);
  limits.set_stall_timeout_seconds(Seconds(runtime.limits.stall_timeout).count());
  limits.set_drain_timeout_seconds(Seconds(runtime.limits.drain_timeout).count());
  limits.set_max_connections(runtime.limits.max_connections);
  limits.set_max_batch_tensors(kMaxBatchTensors);
}

class InfoCall final : public Call {
 public:
  InfoCall(Runtime& runtime, Context& context) : Call(runtime, context, Method::kGetServerInfo) {}

 private:
  // The request has no fields, so it is not read.
  void OnBegin() override {
    v1::GetServerInfoResponse info;
    Describe(runtime_, info);
    Write(Serialize(info), /*last=*/true);
  }
};

// gRPC's own health service is not used, because it would read an unauthenticated request of any
// size, and its watchers would hold up a drain.
class HealthCall final : public Call {
 public:
  HealthCall(Runtime& runtime, Context& context, bool watch)
      : Call(runtime, context, Method::kHealth), watch_(watch) {}

 private:
  using Response = grpc::health::v1::HealthCheckResponse;

  // A probe must not wait for an upload slot. If none is free, its request is not read, and the
  // answer is for the whole server.
  void OnBegin() override {
    if (!Read(Reading::kNowOrNever)) Answer();
  }

  void OnRequest(std::optional<grpc::ByteBuffer>&& bytes) override {
    ReleaseUploadSlot();
    grpc::health::v1::HealthCheckRequest request;
    if (const absl::Status status = bytes ? ParseSmall(*bytes, request) : Invalid("no request");
        !status.ok()) {
      return End(status);
    }
    known_ = request.service().empty() || request.service() == "tensorwell.v1.TensorService";
    known_ || watch_ ? Answer() : End(absl::NotFoundError("the service is unknown"));
  }

  Response::ServingStatus Current() const {
    if (!known_) return Response::SERVICE_UNKNOWN;
    return runtime_.phase == Phase::kServing ? Response::SERVING : Response::NOT_SERVING;
  }

  void Answer() {
    Response response;
    response.set_status(Current());
    told_ = response.status();
    Write(Serialize(response), /*last=*/!watch_);
  }

  void OnWritten() override {
    may_write_ = true;
    StartTicking();
  }

  void OnTick(Clock::time_point /*now*/) override {
    const bool closing = runtime_.phase == Phase::kClosing;
    if (!may_write_) return;
    if (Current() != told_) {
      may_write_ = false;
      Answer();
    } else if (closing) {
      End(absl::UnavailableError("the server is shutting down"));
    }
  }

  const bool watch_;
  bool known_ = true;
  Response::ServingStatus told_ = Response::UNKNOWN;
  std::atomic<bool> may_write_ = false;
};

class ReflectionCall final : public Call {
 public:
  ReflectionCall(Runtime& runtime, Context& context)
      : Call(runtime, context, Method::kReflection) {}

 private:
  void OnBegin() override { Read(Reading::kWhenSent); }
  void OnWritten() override { Read(Reading::kWhenSent); }

  void OnRequest(std::optional<grpc::ByteBuffer>&& bytes) override {
    ReleaseUploadSlot();
    if (!bytes) return End(absl::OkStatus());
    grpc::reflection::v1::ServerReflectionRequest request;
    if (const absl::Status status = ParseSmall(*bytes, request); !status.ok()) return End(status);
    Write(Serialize(Reflect(request)), /*last=*/false);
  }
};

class UnknownCall final : public Call {
 public:
  UnknownCall(Runtime& runtime, Context& context)
      : Call(runtime, context, Method::kUnknown), name_(Quote(context.method())) {}

 private:
  void OnBegin() override {
    End(absl::UnimplementedError(absl::StrFormat("method %s is unknown to this release", name_)));
  }

  const std::string name_;
};

class Service final : public grpc::CallbackGenericService {
 public:
  explicit Service(Runtime& runtime) : runtime_(runtime) {}

  grpc::ServerGenericBidiReactor* CreateReactor(Context* context) override {
    std::shared_ptr<Call> call;
    try {
      call = MakeCall(*context);
    } catch (const std::bad_alloc&) {
      context->TryCancel();  // A null reactor alone gives UNIMPLEMENTED, which is not retried.
      return nullptr;
    }
    return Call::Begin(call);
  }

 private:
  std::shared_ptr<Call> MakeCall(Context& context) const {
    const std::string& method = context.method();
    for (const auto& [name, kind] : kTensorMethods) {
      if (method == name) return MakeTensorCall(kind, runtime_, context);
    }
    if (method == "/tensorwell.v1.TensorService/GetServerInfo") {
      return std::make_shared<InfoCall>(runtime_, context);
    }
    if (method == "/grpc.health.v1.Health/Check" || method == "/grpc.health.v1.Health/Watch") {
      return std::make_shared<HealthCall>(runtime_, context, method.ends_with("Watch"));
    }
    if (method == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
        method == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
      return std::make_shared<ReflectionCall>(runtime_, context);
    }
    return std::make_shared<UnknownCall>(runtime_, context);
  }

  Runtime& runtime_;
};

}  // namespace

std::unique_ptr<grpc::CallbackGenericService> MakeService(Runtime& runtime) {
  return std::make_unique<Service>(runtime);
}

}  // namespace tensorwell::server
