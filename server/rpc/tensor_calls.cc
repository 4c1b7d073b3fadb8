#include "tensorwell/server/rpc/tensor_calls.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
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

constexpr size_t kMaxLoggedRecipeBytes = 400;
constexpr double kLeastHeartbeatSeconds = 0.1;
constexpr double kGreatestHeartbeatSeconds = 1e6;

// Serialises `fields`, and appends the chunk's own buffer as the field `data`, with no copy.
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

// Copies the buffer into memory of our own, because gRPC aborts when it cannot allocate.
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

// The log and the metrics do not tell the two forms of digest apart.
Method MethodOf(RequestKind kind) {
  if (kind == RequestKind::kBatch) return Method::kGenerateTensors;
  return kind == RequestKind::kTensor ? Method::kGenerateTensor : Method::kDigestTensor;
}

// Takes a place in the scheduler, reads the request, and has the scheduler run its admission and
// then its task.
class ScheduledCall : public Call, public ChunkSink {
 public:
  ScheduledCall(RequestKind kind, Runtime& runtime, grpc::GenericCallbackServerContext& context)
      : Call(runtime, context, MethodOf(kind)), kind_(kind) {}

 protected:
  virtual FillTask MakeTask(AdmittedRequest request) = 0;
  virtual void Forward(Chunk chunk) = 0;
  virtual void SendHeartbeat(Clock::duration silence) = 0;

  const RequestKind kind_;
  std::shared_ptr<StreamHandle> stream_;

 private:
  void OnBegin() final {
    auto stream = runtime_.scheduler.Open({shared_from_this(), this}, client());
    if (!stream.ok()) return End(stream.status());
    stream_ = *std::move(stream);
    Read(Reading::kInTurn);
  }

  void OnRequest(std::optional<grpc::ByteBuffer>&& request) final {
    const absl::Status status =
        request ? Start(*request) : Invalid("the call has no request; send one");
    if (!status.ok()) stream_->Cancel(status);
  }

  absl::Status Start(grpc::ByteBuffer& request) {
    const auto bytes = std::make_shared<grpc::ByteBuffer>();
    bytes->Swap(&request);
    const RequestOutline outline = [&] {
      grpc::ProtoBufferReader reader(bytes.get());
      return OutlineRequest(kind_, reader, bytes->Length());
    }();
    // A large request keeps its upload slot until its first stage runs. From then on the budget
    // accounts for its bytes.
    const bool is_large = outline.bytes > kHeavyRequestBytes;
    const auto take_bytes = [this, bytes, is_large] {
      if (is_large) ReleaseUploadSlot();
      absl::StatusOr<std::string> whole = Flatten(*bytes);
      bytes->Clear();
      return whole;
    };
    const auto make_task = [this](AdmittedRequest admitted) {
      const AdmittedItem& first = admitted.items[0];
      record_.recipe = Abridge(first.header ? first.header->recipe() : first.batch_header->recipe(),
                               kMaxLoggedRecipeBytes);
      return MakeTask(std::move(admitted));
    };
    TW_ASSIGN_OR_RETURN(Preparation admission,
                        PlanAdmission(outline, runtime_.limits, take_bytes, make_task));
    if (!is_large) ReleaseUploadSlot();
    record_.tensors = outline.tensors;
    stream_->Start(std::move(admission));

    const double seconds = outline.heartbeat_seconds;
    if (seconds > 0) {
      heartbeat_ = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
          std::clamp(seconds, kLeastHeartbeatSeconds, kGreatestHeartbeatSeconds)));
      StartTicking();
    }
    return absl::OkStatus();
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
 public:
  using ScheduledCall::ScheduledCall;

 protected:
  std::unique_ptr<v1::Header> header_;  // Until it is sent.

 private:
  FillTask MakeTask(AdmittedRequest request) final {
    AdmittedItem& item = request.items[0];
    header_ = std::move(item.header);
    return {.first = item.first,
            .count = item.count,
            .element_bytes = item.element_bytes,
            .block_elements = item.blocks.block_elements,
            .chunk_elements = item.blocks.chunk_elements,
            .memory_bytes = request.memory_bytes,
            .sink_bytes = request.sink_bytes,
            .lane = item.blocks.lane,
            .in_order = request.readers->in_order(),
            .fill = std::bind_front(&SingleCall::Fill, this, request.readers)};
  }

  FillResult Fill(const std::shared_ptr<ItemReaders>& readers, uint64_t first,
                  std::span<std::byte> out, const Cancellation& cancellation) {
    TW_ASSIGN_OR_RETURN(const Reader* reader, readers->ReaderOf(0));
    const bool is_sent = kind_ == RequestKind::kTensor;
    if (is_sent && runtime_.fill_block)
      return runtime_.fill_block(*reader, first, out, cancellation);
    TW_RETURN_IF_ERROR(FillAdmitted(*reader, first, out, cancellation));
    // The checksum is cheapest now, while the block is in this core's cache.
    return is_sent ? std::optional(ChunkChecksum(out)) : std::nullopt;
  }
};

class GenerateCall final : public SingleCall {
 public:
  using SingleCall::SingleCall;

 private:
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

// Both forms of digest.
class DigestCall final : public SingleCall {
 public:
  using SingleCall::SingleCall;

 private:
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
  using ScheduledCall::ScheduledCall;

 private:
  FillTask MakeTask(AdmittedRequest request) override {
    return batch_.emplace(std::move(request)).MakeTask();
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

  std::optional<Batch> batch_;
};

}  // namespace

std::shared_ptr<Call> MakeTensorCall(RequestKind kind, Runtime& runtime,
                                     grpc::GenericCallbackServerContext& context) {
  if (kind == RequestKind::kTensor) return std::make_shared<GenerateCall>(kind, runtime, context);
  if (kind == RequestKind::kBatch) return std::make_shared<BatchCall>(kind, runtime, context);
  return std::make_shared<DigestCall>(kind, runtime, context);
}

}  // namespace tensorwell::server
