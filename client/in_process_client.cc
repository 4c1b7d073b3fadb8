#include <algorithm>

#include "tensorwell/client/client.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/vector_target.h"
#include "tensorwell/core/version.h"

namespace tensorwell {
namespace {

// How much a fill does between reports of its progress.
constexpr size_t kProgressStepBytes = size_t{64} << 20;

class InProcessClient final : public Client {
 public:
  explicit InProcessClient(const InProcessOptions& options) : options_(options) {}

  absl::StatusOr<std::vector<ServerInfo>> GetInfo(const CallOptions& /*options*/) const override {
    ServerInfo info{.version = std::string(LibraryVersion()),
                    .vector_target = VectorTarget(),
                    .thread_count = options_.threads > 0 ? options_.threads : AvailableCpuCount()};
    for (uint32_t version = 1; version <= kLatestStreamVersion; ++version) {
      info.stream_versions.push_back(version);
    }
    return std::vector{std::move(info)};
  }

  absl::Status CheckHealth(const CallOptions& /*options*/) const override {
    return absl::OkStatus();
  }

 private:
  ReadOptions ReadOptionsFor(const CallOptions& options) const {
    return {options_.threads, options_.chunk_bytes, options.cancellation};
  }

  absl::Status FillSelection(const Selection& selection, std::span<std::byte> out,
                             const CallOptions& options) const override {
    const DType dtype = selection.reader.dtype();
    const size_t step =
        options.progress ? ElementsPerChunk(kProgressStepBytes, dtype) * dtype.size() : out.size();
    for (size_t done = 0; done < out.size();) {
      const std::span<std::byte> part = out.subspan(done, std::min(step, out.size() - done));
      TW_RETURN_IF_ERROR(FillInParallel(selection.reader, selection.first + done / dtype.size(),
                                        part, ReadOptionsFor(options)));
      done += part.size();
      if (options.progress) options.progress(done);
    }
    return absl::OkStatus();
  }

  absl::Status VisitSelection(const Selection& selection, const ChunkVisitor& visitor,
                              const CallOptions& options) const override {
    uint64_t done = 0;
    const auto visit_and_report = [&](uint64_t byte_offset, std::span<const std::byte> data) {
      TW_RETURN_IF_ERROR(visitor(byte_offset, data));
      done += data.size();
      if (options.progress) options.progress(done);
      return absl::OkStatus();
    };
    return VisitChunks(selection.reader, selection.range(), visit_and_report,
                       ReadOptionsFor(options));
  }

  absl::StatusOr<std::string> DigestSelection(const Selection& selection,
                                              const CallOptions& options) const override {
    Sha256 hash;
    const auto update = [&](uint64_t /*byte_offset*/, std::span<const std::byte> data) {
      hash.Update(data);
      return absl::OkStatus();
    };
    TW_RETURN_IF_ERROR(VisitSelection(selection, update, options));
    return hash.FinishHex();
  }

  const InProcessOptions options_;
};

}  // namespace

std::unique_ptr<Client> Client::InProcess(const InProcessOptions& options) {
  return std::make_unique<InProcessClient>(options);
}

}  // namespace tensorwell
