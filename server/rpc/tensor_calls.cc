#include "tensorwell/server/rpc/tensor_calls.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/proto/grpc_status.h"
#include "tensorwell/server/admission/admission.h"
#include "tensorwell/server/rpc/batch.h"

namespace tensorwell::server {
namespace {

using FillResult = absl::StatusOr<std::optional<uint64_t>>;
using Stage = absl::StatusOr<std::optional<FillTask>>;

constexpr size_t kMaxLoggedRecipeBytes = 400;
constexpr double kLeastHeartbeatSeconds = 0.1;
constexpr double kGreatestHeartbeatSeconds = 1e6;

// `fields`, and then the chunk's own buffer as `data`, with no copy.
template <class Response>
grpc::ByteBuffer Frame(Response& fields, Chunk chunk) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint8_t kDataTag = Response::kDataFieldNumber << 3 | 2;
  fields.set_checksum(chunk.checksum ? *chunk.checksum : ChunkChecksum(chunk.data));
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

// Into memory of our own, as gRPC aborts when it cannot allocate.
absl::StatusOr<std::string> Flatten(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  TW_RETURN_IF_ERROR(FromGrpcStatus(buffer.Dump(&slices)));
  std::string bytes;
  bytes.reserve(buffer.Length());
  for (const grpc::Slice& slice : slices) {
    bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  return bytes;
}

// Takes a place, reads the request, and has it parsed and compiled in stages, each in the lane and
// the memory that it needs.
class ScheduledCall : public Call, public ChunkSink {
 protected:
  ScheduledCall(RequestKind kind, Runtime& runtime, grpc::GenericCallbackServerContext& context,
                Method method)
      : Call(runtime, context, method), kind_(kind) {}

  // As Preparation::advance. The request is there to be taken the first time.
  virtual Stage Compile(v1::GenerateTensorsRequest& request, Resources& needs) = 0;
  virtual void Forward(Chunk chunk) = 0;
  virtual void SendHeartbeat(Clock::duration silence) = 0;

  const Limits& limits() const { return runtime_.options.limits; }

  const RequestKind kind_;
  std::shared_ptr<StreamHandle> stream_;

 private:
  // Belongs to the preparation, and so is freed with its lease.
  struct Input {
    RequestOutline outline;
    std::optional<grpc::ByteBuffer> bytes;  // Until it is parsed.
    v1::GenerateTensorsRequest request;
  };

  void OnBegin() final {
    stream_ = runtime_.scheduler.Open({shared_from_this(), this}, client());
    if (stream_->Admit()) Read(Reading::kInTurn);
  }

  void OnRequest(std::optional<grpc::ByteBuffer>&& request) final {
    const absl::Status status =
        request ? Start(*request) : Invalid("the call has no request; send one");
    if (!status.ok()) stream_->Cancel(status);
  }

  absl::Status Start(grpc::ByteBuffer& bytes) {
    const auto input = std::make_shared<Input>();
    {
      grpc::ProtoBufferReader reader(&bytes);
      input->outline = OutlineRequest(kind_, reader, bytes.Length());
    }
    input->bytes.emplace().Swap(&bytes);
    TW_ASSIGN_OR_RETURN(const Resources needs, PlanParsing(input->outline, limits()));
    // A large one keeps its place until the budget has taken it over.
    if (needs.lane != Lane::kHeavy) ReleaseUploadSlot();

    const double seconds = input->outline.heartbeat_seconds;
    stream_->Start({needs, [this, input](Resources& next) { return Advance(*input, next); }});
    if (seconds > 0) {
      heartbeat_ = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
          std::clamp(seconds, kLeastHeartbeatSeconds, kGreatestHeartbeatSeconds)));
      StartTicking();
    }
    return absl::OkStatus();
  }

  Stage Advance(Input& input, Resources& needs) {
    if (!input.bytes) return Compile(input.request, needs);
    if (needs.lane == Lane::kHeavy) ReleaseUploadSlot();
    TW_ASSIGN_OR_RETURN(const std::string bytes, Flatten(*input.bytes));
    input.bytes.reset();
    TW_ASSIGN_OR_RETURN(input.request, ParseRequest(input.outline, bytes));
    TW_ASSIGN_OR_RETURN(needs, PlanCompiling(input.outline, input.request, limits()));
    return needs.lane == Lane::kInline ? Compile(input.request, needs) : std::optional<FillTask>();
  }

  void OnTick(Clock::time_point /*now*/) final {
    const Clock::duration silence = heartbeat_;
    if (silence > Clock::duration::zero()) SendHeartbeat(silence);
  }

  void Send(Chunk chunk) final {
    const bool last = chunk.last;
    try {
      runtime_.telemetry.AddBytes(record_, chunk.data.size());
      Forward(std::move(chunk));
    } catch (const std::bad_alloc&) {
      stream_->Cancel(OutOfMemory());
      last ? End(OutOfMemory()) : stream_->Sent();  // No Fail follows a last chunk.
    }
  }

  void OnWritten() final { stream_->Sent(); }
  void Fail(const absl::Status& status) final { End(status); }
  void Evict(const absl::Status& reason) final { Abandon(reason); }
  void OnBroken(const absl::Status& reason) final {
    stream_ ? stream_->Cancel(reason) : End(reason);
  }

  void OnClosed() final {
    if (stream_ != nullptr) stream_->Close();
  }

  std::atomic<Clock::duration> heartbeat_ = Clock::duration::zero();
};

// A call for one tensor.
class SingleCall : public ScheduledCall {
 protected:
  using ScheduledCall::ScheduledCall;

  virtual FillResult FillBlock(const Reader& reader, uint64_t first, std::span<std::byte> out,
                               const Cancellation& cancellation) = 0;

  std::unique_ptr<v1::Header> header_;  // Until it is sent.

 private:
  Stage Compile(v1::GenerateTensorsRequest& request, Resources& /*needs*/) final {
    TW_ASSIGN_OR_RETURN(PreparedTensor prepared,
                        PrepareTensor(kind_, std::move(request), limits()));
    record_.recipe = Abridge(prepared.header.recipe(), kMaxLoggedRecipeBytes);
    header_ = std::make_unique<v1::Header>(std::move(prepared.header));
    prepared.task.fill = [this, reader = std::make_shared<Reader>(std::move(prepared.reader))](
                             uint64_t first, std::span<std::byte> out, const Cancellation& stop) {
      return FillBlock(*reader, first, out, stop);
    };
    return std::optional(std::move(prepared.task));
  }
};

class GenerateCall final : public SingleCall {
 public:
  GenerateCall(Runtime& runtime, grpc::GenericCallbackServerContext& context)
      : SingleCall(RequestKind::kTensor, runtime, context, Method::kGenerateTensor) {}

 private:
  FillResult FillBlock(const Reader& reader, uint64_t first, std::span<std::byte> out,
                       const Cancellation& cancellation) override {
    if (const BlockHeartbeat& stand_in = runtime_.options.fill_block) {
      TW_ASSIGN_OR_RETURN(const uint64_t checksum, stand_in(reader, first, out, cancellation));
      return std::optional(checksum);
    }
    TW_RETURN_IF_ERROR(reader.Fill(first, out, &cancellation));
    return std::optional(ChunkChecksum(out));  // While the block is in this core's cache.
  }

  void Forward(Chunk chunk) override {
    v1::GenerateTensorResponse fields;
    fields.set_allocated_header(header_.release());
    fields.set_byte_offset(chunk.byte_offset);
    const bool last = chunk.last;
    Write(Frame(fields, std::move(chunk)), last);
  }

  void SendHeartbeat(Clock::duration silence) override {
    v1::GenerateTensorResponse beat;
    beat.set_heartbeat(true);
    WriteHeartbeat(beat, silence);
  }
};

// Both forms of digest, which the log and the metrics do not tell apart.
class DigestCall final : public SingleCall {
 public:
  DigestCall(RequestKind kind, Runtime& runtime, grpc::GenericCallbackServerContext& context)
      : SingleCall(kind, runtime, context, Method::kDigestTensor) {}

 private:
  FillResult FillBlock(const Reader& reader, uint64_t first, std::span<std::byte> out,
                       const Cancellation& cancellation) override {
    TW_RETURN_IF_ERROR(reader.Fill(first, out, &cancellation));
    return std::optional<uint64_t>();
  }

  // Runs on the thread that made a block, never on one of gRPC's, unless the call is inline.
  void Forward(Chunk chunk) override {
    hash_.Update(chunk.data);
    bytes_done_ += chunk.data.size();
    if (!chunk.last) return stream_->Sent();
    v1::StreamDigestResponse response;
    response.set_bytes_done(bytes_done_);
    v1::DigestTensorResponse& result = *response.mutable_result();
    result.set_sha256(hash_.FinishHex());
    result.set_allocated_header(header_.release());
    Write(kind_ == RequestKind::kDigest ? Serialize(result) : Serialize(response), /*last=*/true);
  }

  void SendHeartbeat(Clock::duration silence) override {
    v1::StreamDigestResponse beat;
    beat.set_bytes_done(bytes_done_);
    WriteHeartbeat(beat, silence);
  }

  Sha256 hash_;
  std::atomic<uint64_t> bytes_done_ = 0;
};

class BatchCall final : public ScheduledCall {
 public:
  BatchCall(Runtime& runtime, grpc::GenericCallbackServerContext& context)
      : ScheduledCall(RequestKind::kBatch, runtime, context, Method::kGenerateTensors) {}

 private:
  Stage Compile(v1::GenerateTensorsRequest& request, Resources& needs) override {
    if (!batch_) {
      record_.tensors = request.tensors().size();
      batch_ = std::make_shared<Batch>(std::move(request), needs, limits());
    }
    TW_ASSIGN_OR_RETURN(const bool checked, batch_->Advance(needs));
    if (!checked) return std::optional<FillTask>();
    record_.recipe = Abridge(batch_->first_recipe(), kMaxLoggedRecipeBytes);
    // The tensors go with the task, as its lease does. The last chunk's pieces come after that.
    const std::shared_ptr<Batch> tensors(batch_.get(),
                                         [batch = batch_](Batch*) { batch->ReleaseTensors(); });
    FillTask task = batch_->task();
    task.fill = [tensors](uint64_t first, std::span<std::byte> out,
                          const Cancellation& cancellation) -> FillResult {
      TW_RETURN_IF_ERROR(tensors->Fill(first, out, cancellation));
      return std::optional(ChunkChecksum(out));
    };
    return std::optional(std::move(task));
  }

  void Forward(Chunk chunk) override {
    v1::GenerateTensorsResponse fields;
    batch_->AddPieces(chunk.byte_offset, chunk.count, fields);
    const bool last = chunk.last;
    Write(Frame(fields, std::move(chunk)), last);
  }

  void SendHeartbeat(Clock::duration silence) override {
    v1::GenerateTensorsResponse beat;
    beat.set_heartbeat(true);
    WriteHeartbeat(beat, silence);
  }

  std::shared_ptr<Batch> batch_;
};

}  // namespace

std::shared_ptr<Call> MakeTensorCall(RequestKind kind, Runtime& runtime,
                                     grpc::GenericCallbackServerContext& context) {
  if (kind == RequestKind::kTensor) return std::make_shared<GenerateCall>(runtime, context);
  if (kind == RequestKind::kBatch) return std::make_shared<BatchCall>(runtime, context);
  return std::make_shared<DigestCall>(kind, runtime, context);
}

}  // namespace tensorwell::server
