#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/client/options.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/tensor.h"
#include "tensorwell/core/window.h"

namespace tensorwell {

// Which elements to read: a tensor, a window of it, and a flat range of that window.
struct Request {
  Spec spec;
  Window window = {};
  Range range = {};
};

// As ChunkVisitor, for the request at `index` of a batch.
using BatchChunkVisitor = std::function<absl::Status(size_t index, uint64_t byte_offset,
                                                     std::span<const std::byte> data)>;

// What may differ from call to call. None of it changes the bytes.
struct CallOptions {
  // Stops the call with CANCELLED.
  const Cancellation* cancellation = nullptr;
  // Told how many of the request's bytes are done, or of the whole batch's, on the calling thread.
  // The figure never falls, and a remote call repeats it while it waits.
  std::function<void(uint64_t bytes_done)> progress = {};
  // For several calls that share one RetryOptions::timeout: when it starts. Absent: with this call.
  std::optional<std::chrono::steady_clock::time_point> timeout_start = {};
};

// What a server, or this build, is and allows.
struct ServerInfo {
  std::string address = {};  // Empty in-process.
  std::string version = {};
  std::vector<uint32_t> stream_versions = {};
  std::string vector_target = {};
  int thread_count = 0;
  std::string grpc_version = {};  // Empty in-process.
  // By their names in the protocol, such as "max_streams". None in-process.
  std::vector<std::pair<std::string, Number>> limits = {};
};

// Tensors from this process or from servers: the bytes are the same. Thread-safe.
//
//   TW_ASSIGN_OR_RETURN(auto client, Client::Connect({.servers = {"localhost:50051"}}));
//   TW_ASSIGN_OR_RETURN(const Tensor tensor, client->Fetch("float32[2,3] normal seed=42"));
//   TW_ASSIGN_OR_RETURN(const std::span<const float> values, tensor.View<float>());
//
// Every call checks its request first, and refuses a bad one (INVALID_ARGUMENT) before it
// allocates or sends anything. docs/guide/cpp.md lists the other errors.
class Client {
 public:
  static std::unique_ptr<Client> InProcess(const InProcessOptions& options = {});

  // Checks the options, but reaches no server until the first call. Keep a client for many calls:
  // it holds the connections. It does not survive a fork.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(const RemoteOptions& options);

  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  virtual ~Client() = default;

  // A new tensor of the window's shape; or, if the request has a range, of one axis.
  absl::StatusOr<Tensor> Fetch(const Request& request, const CallOptions& options = {}) const;
  absl::StatusOr<Tensor> Fetch(std::string_view recipe, const CallOptions& options = {}) const;

  // Fills `out`, which must have exactly the request's size and needs no alignment. After a failure
  // its content is unspecified, and nothing writes to it any more.
  absl::Status Fill(const Request& request, std::span<std::byte> out,
                    const CallOptions& options = {}) const;

  // As above, refusing a T that is not the dtype's own type.
  template <class T>
    requires(!std::is_same_v<T, std::byte>)
  absl::Status Fill(const Request& request, std::span<T> out,
                    const CallOptions& options = {}) const {
    if (absl::Status status = CheckElementType(request, DTypeOf<T>()); !status.ok()) return status;
    return Fill(request, std::as_writable_bytes(out), options);
  }

  // Calls `visitor` on the calling thread with each chunk, once and in order. Chunks hold whole
  // elements, and have passed their checksum. Memory does not grow with the request, and the
  // visitor may take as long as it likes, unless the client has a RetryOptions::timeout.
  absl::Status Visit(const Request& request, const ChunkVisitor& visitor,
                     const CallOptions& options = {}) const;

  // As Visit of each request in turn, but a server gets them in one call, with each parameter
  // tensor sent once. All are checked before any is visited. An empty request has no chunks.
  absl::Status VisitAll(std::span<const Request> requests, const BatchChunkVisitor& visitor,
                        const CallOptions& options = {}) const;
  absl::Status VisitAll(std::span<const TensorRange> ranges, const BatchChunkVisitor& visitor,
                        const CallOptions& options = {}) const;

  // As Fetch of each, in such a batch.
  absl::StatusOr<std::vector<Tensor>> FetchAll(std::span<const Request> requests,
                                               const CallOptions& options = {}) const;
  absl::StatusOr<std::map<std::string, Tensor>> FetchAll(const Plan& plan,
                                                         const CallOptions& options = {}) const;

  // The SHA-256 of the request's bytes, in hex. A server computes it without sending them.
  absl::StatusOr<std::string> Digest(const Request& request, const CallOptions& options = {}) const;

  // One entry for this process, or one for each server. Fails if a server does not answer.
  virtual absl::StatusOr<std::vector<ServerInfo>> GetInfo(
      const CallOptions& options = {}) const = 0;

  // OK if every server says that it is serving. Here and in GetInfo, nothing is retried, and one
  // address is enough for a name that has several.
  virtual absl::Status CheckHealth(const CallOptions& options = {}) const = 0;

 protected:
  // A request that has been checked.
  struct Selection {
    Reader reader;
    uint64_t first = 0;
    uint64_t count = 0;
    bool flat = false;  // The request has a range, so its result has one axis.

    Range range() const { return {first, count}; }
    uint64_t byte_size() const { return count * reader.dtype().size(); }
  };

  Client() = default;

 private:
  static absl::StatusOr<Selection> Select(const Request& request, const CallOptions& options);
  static absl::StatusOr<Selection> Select(const Generator& generator, const Window& window,
                                          const Range& range);
  static absl::StatusOr<std::vector<Selection>> SelectAll(std::span<const Request> requests,
                                                          const CallOptions& options);
  static absl::Status CheckElementType(const Request& request, DType element_type);
  static absl::StatusOr<Tensor> Allocate(const Selection& selection);
  absl::StatusOr<std::vector<Tensor>> FetchSelections(std::vector<Selection> selections,
                                                      const CallOptions& options) const;

  virtual absl::Status FillSelection(const Selection& selection, std::span<std::byte> out,
                                     const CallOptions& options) const = 0;
  virtual absl::Status VisitSelection(const Selection& selection, const ChunkVisitor& visitor,
                                      const CallOptions& options) const = 0;
  virtual absl::StatusOr<std::string> DigestSelection(const Selection& selection,
                                                      const CallOptions& options) const = 0;

  // By default, one at a time. They may consume `selections`.
  virtual absl::Status FillSelections(std::span<Selection> selections,
                                      std::span<const std::span<std::byte>> outs,
                                      const CallOptions& options) const;
  virtual absl::Status VisitSelections(std::span<Selection> selections,
                                       const BatchChunkVisitor& visitor,
                                       const CallOptions& options) const;
};

}  // namespace tensorwell
