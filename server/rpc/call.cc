#include "tensorwell/server/rpc/call.h"

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include <chrono>
#include <utility>

#include "absl/hash/hash.h"
#include "tensorwell/core/status.h"

namespace tensorwell::server {
namespace {

// A status travels as metadata, of which clients accept 8 KiB, and escaping can triple it.
constexpr size_t kMaxStatusBytes = 2000;
constexpr size_t kMaxSmallRequestBytes = 16 << 10;

// gRPC makes one security context for each connection, even in plain text. It alone tells the
// connections of a Unix socket apart.
using AuthContext = std::unique_ptr<grpc_auth_context, decltype(&grpc_auth_context_release)>;

std::string Subject(const AuthContext& context) {
  grpc_auth_property_iterator found =
      grpc_auth_context_find_properties_by_name(context.get(), GRPC_X509_SUBJECT_PROPERTY_NAME);
  const grpc_auth_property* subject = grpc_auth_property_iterator_next(&found);
  return subject == nullptr ? "" : std::string(subject->value, subject->value_length);
}

}  // namespace

Call::Call(Runtime& runtime, grpc::GenericCallbackServerContext& context, Method method)
    : runtime_(runtime),
      record_{.method = method},
      context_(context),
      deadline_(context.deadline()) {}

grpc::ServerGenericBidiReactor* Call::Begin(const std::shared_ptr<Call>& call) {
  call->self_ = call;
  call->Guarded([&] {
    SecretStore& store = call->runtime_.secrets;
    const std::shared_ptr<const Secrets> secrets = store.current();
    if (const absl::Status status = call->Identify(*secrets); !status.ok())
      return call->End(status);
    call->OnBegin();
    if (call->authorization_.empty()) return;
    if (const auto latest = store.Watch(call); latest != secrets) call->OnNewSecrets(*latest);
  });
  return call.get();
}

absl::Status Call::Identify(const Secrets& secrets) {
  if (record_.method == Method::kHealth) {
    connection_ = {"health"};  // Health checks need no token, so they all share one group.
    return absl::OkStatus();
  }
  record_.peer = context_.peer();  // gRPC forgets it when the call is cancelled.
  const Peer peer = Peer::OfCall(record_.peer);
  const AuthContext auth(grpc_call_auth_context(context_.c_call()), grpc_auth_context_release);
  const size_t id = absl::Hash<const void*>()(auth.get());
  connection_ = {peer.group(), absl::StrFormat("%s %x", peer.port, id)};
  record_.client = absl::StrFormat("connection-%08x", static_cast<uint32_t>(id));
  const auto name_client = [&](std::string_view kind, const std::string& name) {
    if (name.empty()) return;
    connection_.group = absl::StrFormat("%s %s", kind, name);
    record_.client = name;
    is_named_ = true;
  };
  name_client("subject", Subject(auth));

  if (!secrets.tokens.empty()) {
    const auto& metadata = context_.client_metadata();
    const auto found = metadata.find("authorization");
    if (found == metadata.end()) {
      return absl::UnauthenticatedError(
          "this server needs a token; send the metadata `authorization: Bearer TOKEN`");
    }
    const std::string_view authorization(found->second.data(), found->second.size());
    const std::string* name = secrets.tokens.FindBearer(authorization);
    if (name == nullptr) {
      return absl::UnauthenticatedError(
          "the bearer token is wrong; send one from the server's --token-file or --tokens-file");
    }
    name_client("token", *name);
    authorization_ = authorization;
  }
  runtime_.connections.MarkAuthenticated(peer, connection_.group);
  return absl::OkStatus();
}

void Call::OnNewSecrets(const Secrets& secrets) {
  Guarded([&] {
    if (secrets.tokens.FindBearer(authorization_) != nullptr) return;
    const absl::Status reason = absl::UnauthenticatedError(
        "the bearer token was revoked during the call; send one that the server has now");
    Abandon(reason);
    OnBroken(reason);
  });
}

bool Call::Read(Reading reading) {
  UploadSlots::Entry entry{shared_from_this(), connection_, reading != Reading::kInTurn};
  if (reading == Reading::kNowOrNever) {
    return runtime_.upload_slots.TryEnter(std::move(entry), Clock::now());
  }
  {
    const std::lock_guard lock(mutex_);
    awaits_turn_ = true;
  }
  if (!runtime_.upload_slots.Enter(std::move(entry), Clock::now())) StartTicking();
  return true;
}

void Call::BeginReading() {
  const std::lock_guard lock(mutex_);
  awaits_turn_ = false;
  if (!ending_) StartRead(&incoming_);  // Otherwise OnDone releases the slot.
}

void Call::OnReadDone(bool ok) {
  Guarded([&] {
    std::optional<grpc::ByteBuffer> request;
    if (ok) request.emplace().Swap(&incoming_);
    if (!ok && context_.IsCancelled()) return OnBroken(CancelReason());
    OnRequest(std::move(request));
  });
}

void Call::OnTooSlow(const absl::Status& reason) {
  Abandon(TagWithLimit("arriving-requests", reason));
  OnBroken(reason);
}

void Call::Write(grpc::ByteBuffer message, bool last) {
  const std::lock_guard lock(mutex_);
  if (ending_) return;
  if (last) ending_ = absl::OkStatus();
  next_.Swap(&message);
  waiting_ = last ? Outgoing::kLast : Outgoing::kMessage;
  StartOutgoing();
}

void Call::WriteHeartbeat(const google::protobuf::MessageLite& message, Clock::duration silence) {
  const std::lock_guard lock(mutex_);
  if (ending_ || writing_ != Outgoing::kNothing || Clock::now() - written_at_ < silence) return;
  Serialize(message).Swap(&next_);
  waiting_ = Outgoing::kHeartbeat;
  StartOutgoing();
}

void Call::End(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  if (ending_) return;
  ending_ = status;
  StartOutgoing();
}

// gRPC takes one write at a time, and a status only between writes.
void Call::StartOutgoing() {
  if (finished_ || writing_ != Outgoing::kNothing) return;
  writing_ = std::exchange(waiting_, Outgoing::kNothing);
  outgoing_.Swap(&next_);
  if (writing_ == Outgoing::kLast) {
    finished_ = true;
    StartWriteAndFinish(&outgoing_, grpc::WriteOptions(), grpc::Status::OK);
  } else if (writing_ != Outgoing::kNothing) {
    StartWrite(&outgoing_);
  } else if (ending_) {
    finished_ = true;
    grpc::Status status(static_cast<grpc::StatusCode>(ending_->code()), "");
    try {
      status = {status.error_code(), Abridge(std::string(ending_->message()), kMaxStatusBytes)};
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the code alone will do.
    }
    Finish(std::move(status));
  }
}

void Call::OnWriteDone(bool ok) {
  grpc::ByteBuffer sent;
  std::unique_lock lock(mutex_);
  sent.Swap(&outgoing_);
  const Outgoing written = std::exchange(writing_, Outgoing::kNothing);
  written_at_ = Clock::now();
  StartOutgoing();
  lock.unlock();
  sent.Clear();
  if (!ok) Guarded([&] { OnBroken(CancelReason()); });
  if (written == Outgoing::kMessage) Guarded([&] { OnWritten(); });
}

void Call::Abandon(const absl::Status& reason) {
  const std::lock_guard lock(mutex_);
  if (done_ || abandoned_) return;
  abandoned_ = reason;
  try {
    // Unlike TryCancel, this sends the status ahead of the data, in place of a bare reset.
    grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(reason.code()),
                                 std::string(reason.message()).c_str(), nullptr);
  } catch (const std::bad_alloc&) {
    context_.TryCancel();
  }
}

void Call::StartTicking() {
  const std::lock_guard lock(mutex_);
  if (!finished_ && !std::exchange(ticking_, true)) runtime_.ticker.Add(shared_from_this());
}

void Call::Tick(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  const bool awaits_turn = awaits_turn_;
  lock.unlock();
  if (awaits_turn) runtime_.upload_slots.EvictSlow(now);
  OnTick(now);
}

absl::Status Call::CancelReason() const {
  // The client's timer starts first, so its cancellation can come just before ours expires.
  const auto soon = std::chrono::system_clock::now() + std::chrono::milliseconds(50);
  return deadline_ <= soon ? absl::DeadlineExceededError("the call's deadline passed")
                           : absl::CancelledError("the client cancelled, or went away");
}

void Call::OnCancel() {
  Guarded([&] { OnBroken(CancelReason()); });
}

void Call::OnDone() {
  const std::shared_ptr<Call> self = std::move(self_);
  grpc::ByteBuffer unsent;
  std::unique_lock lock(mutex_);
  done_ = true;
  unsent.Swap(&outgoing_);
  record_.status = abandoned_.value_or(ending_.value_or(absl::OkStatus()));
  if (ticking_) runtime_.ticker.Remove(self);
  lock.unlock();
  unsent.Clear();
  if (!authorization_.empty()) runtime_.secrets.Unwatch(self);
  ReleaseUploadSlot();
  Guarded([&] {
    if (record_.status.ok() && context_.IsCancelled()) record_.status = CancelReason();
    record_.message = Abridge(std::string(record_.status.message()), kMaxStatusBytes);
    if (record_.method != Method::kHealth) runtime_.telemetry.Finish(record_);
  });
  OnClosed();
}

grpc::ByteBuffer Serialize(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.SerializeAsString());
  return {&slice, 1};
}

absl::Status ParseSmall(const grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message) {
  grpc::Slice whole;
  if (bytes.Length() <= kMaxSmallRequestBytes && bytes.DumpToSingleSlice(&whole).ok() &&
      message.ParseFromArray(whole.begin(), static_cast<int>(whole.size()))) {
    return absl::OkStatus();
  }
  return Invalid("the message is not a %s of a sensible size", message.GetTypeName());
}

std::string Abridge(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  while (max_bytes > 0 && (text[max_bytes] & 0xC0) == 0x80) --max_bytes;
  return std::string(text.substr(0, max_bytes)) + "...";
}

}  // namespace tensorwell::server
