#include "tensorwell/server/service.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <string>
#include <utility>

#include "tensorwell/core/machine.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/proto/grpc_status.h"
#include "tensorwell/server/admission.h"
#include "tensorwell/v1/tensor_service.grpc.pb.h"

namespace tensorwell::server {
namespace {

// A status travels as metadata, of which clients accept 8 KiB, and escaping can triple it.
constexpr size_t kMaxStatusBytes = 2000;
constexpr size_t kMaxLoggedRecipeBytes = 400;

// Cuts between UTF-8 characters.
std::string Abridge(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  while (max_bytes > 0 && (text[max_bytes] & 0xC0) == 0x80) --max_bytes;
  return std::string(text.substr(0, max_bytes)) + "...";
}

// A GenerateTensorResponse: `fields`, and then the chunk's own buffer as `data`, with no copy.
grpc::ByteBuffer Frame(const v1::GenerateTensorResponse& fields, Chunk chunk) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint8_t kDataTag = v1::GenerateTensorResponse::kDataFieldNumber << 3 | 2;
  const auto size = static_cast<uint32_t>(chunk.data.size());
  const size_t prefix_bytes = fields.ByteSizeLong() + 1 + CodedOutputStream::VarintSize32(size);

  using Owner = std::shared_ptr<const void>;
  std::array slices = {grpc::Slice(prefix_bytes),
                       grpc::Slice(
                           const_cast<std::byte*>(chunk.data.data()), size,
                           [](void* owner) { delete static_cast<Owner*>(owner); },
                           new Owner(std::move(chunk.owner)))};
  uint8_t* next = fields.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slices[0].begin()));
  *next++ = kDataTag;
  static_cast<void>(CodedOutputStream::WriteVarint32ToArray(size, next));
  return {slices.data(), size == 0 ? 1 : slices.size()};
}

// A call that the scheduler serves. It owns itself until gRPC is done with it, and the scheduler's
// threads share it, because they may still be returning from it then.
template <class Reactor>
class ScheduledCall : public Reactor, public Sink {
 public:
  ScheduledCall(Runtime& runtime, grpc::CallbackServerContext& context, Method method)
      : runtime_(runtime), record_{.method = method}, context_(context) {}

  static Reactor* Begin(const std::shared_ptr<ScheduledCall>& call,
                        const grpc::ByteBuffer& request) {
    call->self_ = call;
    call->stream_ = call->runtime_.scheduler.Open(call);
    // gRPC would keep the request until the call ends, outside the budget.
    grpc::ByteBuffer taken;
    taken.Swap(const_cast<grpc::ByteBuffer*>(&request));
    if (absl::Status status = call->Start(taken); !status.ok()) call->stream_->Cancel(status);
    return call.get();
  }

  void Fail(const absl::Status& status) final {
    record_.status = {status.code(), Abridge(std::string(status.message()), kMaxStatusBytes)};
    this->Finish(ToGrpcStatus(record_.status));
  }

  // A status would queue behind the unread chunk, so only a cancellation frees it.
  void Evict() final {
    const std::lock_guard lock(mutex_);
    if (done_) return;
    evicted_ = true;
    context_.TryCancel();
  }

  void OnCancel() final { stream_->Cancel(CancelReason()); }

  void OnDone() final {
    const std::shared_ptr<ScheduledCall> self = std::move(self_);
    std::unique_lock lock(mutex_);
    done_ = true;
    lock.unlock();
    if (evicted_) {
      record_.status = absl::CancelledError("evicted: a chunk went unread for the --stall-timeout");
    } else if (record_.status.ok() && context_.IsCancelled()) {
      record_.status = CancelReason();
    }
    record_.peer = context_.peer();
    runtime_.telemetry.Finish(record_);
    stream_->Close();
  }

 protected:
  virtual absl::StatusOr<PreparedRequest> Prepare(std::string_view request) = 0;
  virtual absl::StatusOr<std::optional<uint64_t>> FillBlock(const Reader& reader, uint64_t first,
                                                            std::span<std::byte> out,
                                                            const Cancellation& cancellation) = 0;

  absl::Status CancelReason() const {
    // The client's timer starts first, so its cancellation can come just before ours expires.
    const auto soon = std::chrono::system_clock::now() + std::chrono::milliseconds(50);
    return context_.deadline() <= soon ? absl::DeadlineExceededError("the call's deadline passed")
                                       : absl::CancelledError("the client cancelled, or went away");
  }

  Runtime& runtime_;
  std::shared_ptr<Stream> stream_;
  CallRecord record_;
  std::unique_ptr<v1::Header> header_;  // Until it is sent.

 private:
  absl::Status Start(grpc::ByteBuffer& request) {
    TW_RETURN_IF_ERROR(runtime_.Authenticate(context_));
    TW_ASSIGN_OR_RETURN(Preparation preparation,
                        PlanPreparation(request.Length(), runtime_.options.limits));
    if (preparation.lane == Lane::kInline) {
      TW_ASSIGN_OR_RETURN(Job job, MakeJob(request));
      stream_->Start(std::move(job));
    } else {
      preparation.prepare = [this, request]() mutable { return MakeJob(request); };
      request.Clear();
      stream_->Start(std::move(preparation));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Job> MakeJob(grpc::ByteBuffer& request) {
    grpc::Slice bytes;
    if (request.Length() > 0 && !request.TrySingleSlice(&bytes).ok()) {
      TW_RETURN_IF_ERROR(FromGrpcStatus(request.DumpToSingleSlice(&bytes)));
    }
    request.Clear();
    TW_ASSIGN_OR_RETURN(PreparedRequest prepared,
                        Prepare({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}));
    record_.recipe = Abridge(prepared.header.recipe(), kMaxLoggedRecipeBytes);
    header_ = std::make_unique<v1::Header>(std::move(prepared.header));
    prepared.job.fill = [this, reader = std::make_shared<Reader>(std::move(prepared.reader))](
                            uint64_t first, std::span<std::byte> out, const Cancellation& stop) {
      return FillBlock(*reader, first, out, stop);
    };
    return std::move(prepared.job);
  }

  grpc::CallbackServerContext& context_;  // Valid until OnDone returns.
  std::shared_ptr<ScheduledCall> self_;
  std::mutex mutex_;
  bool done_ = false;
  bool evicted_ = false;
};

class GenerateCall final : public ScheduledCall<grpc::ServerWriteReactor<grpc::ByteBuffer>> {
 public:
  GenerateCall(Runtime& runtime, grpc::CallbackServerContext& context)
      : ScheduledCall(runtime, context, Method::kGenerateTensor) {}

  void Send(Chunk chunk) override {
    v1::GenerateTensorResponse fields;
    fields.set_allocated_header(header_.release());
    fields.set_byte_offset(chunk.byte_offset);
    fields.set_checksum(chunk.checksum ? *chunk.checksum : ChunkChecksum(chunk.data));
    runtime_.telemetry.AddBytes(record_, chunk.data.size());
    const bool last = chunk.last;
    grpc::ByteBuffer framed = Frame(fields, std::move(chunk));
    message_.Swap(&framed);
    if (last) {
      StartWriteAndFinish(&message_, grpc::WriteOptions(), grpc::Status::OK);
    } else {
      StartWrite(&message_);
    }
  }

  void OnWriteDone(bool ok) override {
    message_.Clear();
    if (!ok) stream_->Cancel(CancelReason());
    stream_->Sent();
  }

 private:
  absl::StatusOr<PreparedRequest> Prepare(std::string_view request) override {
    return PrepareGenerate(request, runtime_.options.limits);
  }

  absl::StatusOr<std::optional<uint64_t>> FillBlock(const Reader& reader, uint64_t first,
                                                    std::span<std::byte> out,
                                                    const Cancellation& cancellation) override {
    if (const BlockFiller& stand_in = runtime_.options.fill_block) {
      TW_ASSIGN_OR_RETURN(const uint64_t checksum, stand_in(reader, first, out, cancellation));
      return std::optional(checksum);
    }
    TW_RETURN_IF_ERROR(reader.Fill(first, out, &cancellation));
    return std::optional(ChunkChecksum(out));  // While the block is in this core's cache.
  }

  grpc::ByteBuffer message_;
};

class DigestCall final : public ScheduledCall<grpc::ServerUnaryReactor> {
 public:
  DigestCall(Runtime& runtime, grpc::CallbackServerContext& context, grpc::ByteBuffer& response)
      : ScheduledCall(runtime, context, Method::kDigestTensor), response_(response) {}

  // Runs on the thread that made a block, never on one of gRPC's, unless the call is inline.
  void Send(Chunk chunk) override {
    hash_.Update(chunk.data);
    runtime_.telemetry.AddBytes(record_, chunk.data.size());
    if (!chunk.last) {
      stream_->Sent();
      return;
    }
    v1::DigestTensorResponse message;
    message.set_sha256(hash_.FinishHex());
    message.set_allocated_header(header_.release());
    const grpc::Slice slice(message.SerializeAsString());
    grpc::ByteBuffer(&slice, 1).Swap(&response_);
    Finish(grpc::Status::OK);
  }

 private:
  absl::StatusOr<PreparedRequest> Prepare(std::string_view request) override {
    return PrepareDigest(request, runtime_.options.limits);
  }

  absl::StatusOr<std::optional<uint64_t>> FillBlock(const Reader& reader, uint64_t first,
                                                    std::span<std::byte> out,
                                                    const Cancellation& cancellation) override {
    TW_RETURN_IF_ERROR(reader.Fill(first, out, &cancellation));
    return std::optional<uint64_t>();
  }

  grpc::ByteBuffer& response_;
  Sha256 hash_;
};

void Describe(const ServerOptions& options, v1::GetServerInfoResponse& info) {
  info.set_version(std::string(LibraryVersion()));
  for (uint32_t v = 1; v <= kLatestStreamVersion; ++v) info.add_stream_versions(v);
  info.set_vector_target(VectorTarget());
  info.set_thread_count(options.threads);
  info.set_grpc_version(grpc::Version());

  using Seconds = std::chrono::duration<double>;
  v1::Limits& limits = *info.mutable_limits();
  limits.set_memory_budget_bytes(options.limits.memory_budget);
  limits.set_max_streams(options.limits.max_streams);
  limits.set_max_heavy_streams(options.limits.max_heavy_streams);
  limits.set_max_request_bytes(options.limits.max_request_bytes);
  limits.set_max_work(options.limits.max_work);
  limits.set_max_chunk_bytes(kMaxBlockBytes);
  limits.set_stall_timeout_seconds(Seconds(options.limits.stall_timeout).count());
  limits.set_drain_timeout_seconds(Seconds(options.limits.drain_timeout).count());
}

// Raw methods leave a large request to be parsed off gRPC's threads, and a chunk to go uncopied.
using ServiceBase = v1::TensorService::WithRawCallbackMethod_GenerateTensor<
    v1::TensorService::WithRawCallbackMethod_DigestTensor<
        v1::TensorService::WithCallbackMethod_GetServerInfo<v1::TensorService::Service>>>;

class TensorService final : public ServiceBase {
 public:
  explicit TensorService(Runtime& runtime) : runtime_(runtime) {}

  using ServiceBase::DigestTensor;
  using ServiceBase::GenerateTensor;
  using ServiceBase::GetServerInfo;

  grpc::ServerWriteReactor<grpc::ByteBuffer>* GenerateTensor(
      grpc::CallbackServerContext* context, const grpc::ByteBuffer* request) override {
    return GenerateCall::Begin(std::make_shared<GenerateCall>(runtime_, *context), *request);
  }

  grpc::ServerUnaryReactor* DigestTensor(grpc::CallbackServerContext* context,
                                         const grpc::ByteBuffer* request,
                                         grpc::ByteBuffer* response) override {
    return DigestCall::Begin(std::make_shared<DigestCall>(runtime_, *context, *response), *request);
  }

  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest* /*request*/,
                                          v1::GetServerInfoResponse* response) override {
    const CallRecord record{.method = Method::kGetServerInfo,
                            .peer = context->peer(),
                            .status = runtime_.Authenticate(*context)};
    if (record.status.ok()) Describe(runtime_.options, *response);
    runtime_.telemetry.Finish(record);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(ToGrpcStatus(record.status));
    return reactor;
  }

 private:
  Runtime& runtime_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeTensorService(Runtime& runtime) {
  return std::make_unique<TensorService>(runtime);
}

}  // namespace tensorwell::server
