#include "tensorwell/server/rpc/tensor_calls.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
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

// Takes a place in the scheduler, reads the request, and has the scheduler run its admission and
// then its task.
class ScheduledCall : public Call, public ChunkSink {
 protected:
  ScheduledCall(RequestKind kind, Runtime& runtime, grpc::GenericCallbackServerContext& context,
                Method method)
      : Call(runtime, context, method), kind_(kind) {}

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
    TW_ASSIGN_OR_RETURN(Admission begun, Admission::Begin(outline, take_bytes, runtime_.limits));
    if (!is_large) ReleaseUploadSlot();
    record_.tensors = outline.tensors;

    // The preparation owns the admission, so its memory is freed with the lease that pays for it.
    const auto admission = std::make_shared<Admission>(std::move(begun));
    stream_->Start({admission->needs(),
                    [this, admission](Resources& needs) { return Advance(*admission, needs); }});
    const double seconds = outline.heartbeat_seconds;
    if (seconds > 0) {
      heartbeat_ = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
          std::clamp(seconds, kLeastHeartbeatSeconds, kGreatestHeartbeatSeconds)));
      StartTicking();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<FillTask>> Advance(Admission& admission, Resources& needs) {
    TW_ASSIGN_OR_RETURN(std::optional<AdmittedRequest> request, admission.Advance());
    needs = admission.needs();
    if (!request) return std::nullopt;
    const AdmittedItem& first = request->items[0];
    record_.recipe = Abridge(first.header ? first.header->recipe() : first.batch_header->recipe(),
                             kMaxLoggedRecipeBytes);
    return MakeTask(*std::move(request));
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
            .fill = [this, readers = request.readers](uint64_t first, std::span<std::byte> out,
                                                      const Cancellation& stop) -> FillResult {
              TW_ASSIGN_OR_RETURN(const Reader* reader, readers->ReaderOf(0));
              return FillBlock(*reader, first, out, stop);
            }};
  }
};

class GenerateCall final : public SingleCall {
 public:
  GenerateCall(Runtime& runtime, grpc::GenericCallbackServerContext& context)
      : SingleCall(RequestKind::kTensor, runtime, context, Method::kGenerateTensor) {}

 private:
  FillResult FillBlock(const Reader& reader, uint64_t first, std::span<std::byte> out,
                       const Cancellation& cancellation) override {
    if (const BlockFiller& stand_in = runtime_.fill_block) {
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
  if (kind == RequestKind::kTensor) return std::make_shared<GenerateCall>(runtime, context);
  if (kind == RequestKind::kBatch) return std::make_shared<BatchCall>(runtime, context);
  return std::make_shared<DigestCall>(kind, runtime, context);
}

}  // namespace tensorwell::server
