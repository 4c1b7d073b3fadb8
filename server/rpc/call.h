#pragma once

#include <google/protobuf/message_lite.h>
#include <grpcpp/generic/async_generic_service.h>

#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "tensorwell/server/rpc/runtime.h"

namespace tensorwell::server {

// The base of every method's calls. All are served as gRPC's generic two-way streams, because only
// those begin before their request is read. An unauthenticated request is therefore never read, and
// the others can wait for an upload slot.
//
// A call owns itself until gRPC is done with it. Other threads may share it for longer, and
// whatever they ask of it after its end is ignored. Its On... methods are called with no lock held,
// and a failed allocation in one of them fails only the call.
class Call : public grpc::ServerGenericBidiReactor,
             public UploadSlots::Request,
             public Ticker::Listener,
             public SecretStore::Watcher,
             public std::enable_shared_from_this<Call> {
 public:
  // Checks the caller's token, unless it is a health check, and then calls OnBegin. The call
  // is broken off if a reload revokes that token.
  static grpc::ServerGenericBidiReactor* Begin(const std::shared_ptr<Call>& call);

 protected:
  Call(Runtime& runtime, grpc::GenericCallbackServerContext& context, Method method);

  virtual void OnBegin() = 0;
  // `request` is absent if the client sent no more. It holds its slot until ReleaseUploadSlot.
  virtual void OnRequest(std::optional<grpc::ByteBuffer>&& /*request*/) {}
  // Called when a message of Write has been sent, unless it was the last.
  virtual void OnWritten() {}
  virtual void OnTick(Clock::time_point /*now*/) {}
  // Called when the call cannot go on. An override must lead to End.
  virtual void OnBroken(const absl::Status& reason) { End(reason); }
  virtual void OnClosed() {}

  enum class Reading {
    kInTurn,      // Wait for an upload slot.
    kWhenSent,    // The same, for a message that the client may never send.
    kNowOrNever,  // Read only if a slot is free now.
  };
  // Reads the next message, and passes it to OnRequest. Returns false if kNowOrNever found no slot.
  bool Read(Reading reading);
  void ReleaseUploadSlot() { runtime_.upload_slots.Leave(*this, Clock::now()); }

  // Wait for OnWritten between two calls of this. `last` ends the call with OK.
  void Write(grpc::ByteBuffer message, bool last);
  // Writes `message` if nothing has been written for `silence`, and otherwise drops it.
  void WriteHeartbeat(const google::protobuf::MessageLite& message, Clock::duration silence);
  void End(const absl::Status& status);
  // Sends the client the status now, even ahead of a message that it has not read.
  void Abandon(const absl::Status& reason);

  void StartTicking();

  // The status of a call that gRPC has cancelled.
  absl::Status CancelReason() const;

  template <class Function>
  void Guarded(Function function) {
    try {
      function();
    } catch (const std::bad_alloc&) {
      OnBroken(OutOfMemory());
    }
  }

  // The client that is charged for the call. All connections of a named client count as one.
  ClientId client() const { return is_named_ ? ClientId{connection_.group} : connection_; }

  Runtime& runtime_;
  CallRecord record_;

 private:
  absl::Status Identify(const Secrets& secrets);
  void StartOutgoing();

  void BeginReading() final;
  void OnTooSlow(const absl::Status& reason) final;
  void Tick(Clock::time_point now) final;
  void OnNewSecrets(const Secrets& secrets) final;
  void OnReadDone(bool ok) final;
  void OnWriteDone(bool ok) final;
  void OnCancel() final;
  void OnDone() final;

  grpc::GenericCallbackServerContext& context_;  // Valid until OnDone returns.
  const std::chrono::system_clock::time_point deadline_;
  ClientId connection_;  // Its group has a prefix, so a token's name cannot pass for a host.
  bool is_named_ = false;
  std::string authorization_;  // Empty unless the call needs a token.
  std::shared_ptr<Call> self_;
  grpc::ByteBuffer incoming_;

  enum class Outgoing { kNothing, kHeartbeat, kMessage, kLast };
  std::mutex mutex_;
  grpc::ByteBuffer outgoing_;
  Outgoing writing_ = Outgoing::kNothing;
  grpc::ByteBuffer next_;
  Outgoing waiting_ = Outgoing::kNothing;
  Clock::time_point written_at_ = Clock::now();
  std::optional<absl::Status> ending_;
  std::optional<absl::Status> abandoned_;
  bool awaits_turn_ = false;
  bool ticking_ = false;
  bool finished_ = false;  // gRPC has the status.
  bool done_ = false;
};

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message);

// Parses a request that should have only a few bytes, and refuses a long one.
absl::Status ParseSmall(const grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message);

// Shortens text to about `max_bytes`, cutting between UTF-8 characters.
std::string Abridge(std::string_view text, size_t max_bytes);

}  // namespace tensorwell::server
