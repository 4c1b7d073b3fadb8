// The client's state machine, for the grpcio driver in tensorwell._remote. It never calls Python:
// each step returns what the driver is to do.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/client/driver/channel_settings.h"
#include "tensorwell/client/driver/system.h"
#include "tensorwell/client/protocol/digest.h"
#include "tensorwell/client/protocol/transfer.h"
#include "tensorwell/client/python/native/support.h"

namespace tensorwell::python {
namespace {

namespace ci = client_internal;
using Seconds = std::chrono::duration<double>;

std::chrono::milliseconds ToTimeout(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::min<Seconds>(Seconds(seconds), ci::kMaxTimeout));
}

ci::Clock::duration ToDuration(double seconds) {
  return std::chrono::duration_cast<ci::Clock::duration>(Seconds(seconds));
}

// The servers of a tw.Server, and what reads have learnt of them.
struct ServerSet {
  ServerSet(const std::vector<std::string>& addresses, const std::optional<std::string>& tls_name,
            double connect_timeout, double retry_timeout, double silence_timeout,
            size_t chunk_bytes)
      : options{.chunk_bytes = chunk_bytes,
                .retry = {ToTimeout(connect_timeout), ToTimeout(retry_timeout),
                          ToTimeout(silence_timeout)}},
        replicas(Check(internal::ParseEndpoints(addresses)), ci::SystemReplicaDriver()) {
    if (tls_name) options.tls = TlsOptions{.server_name = *tls_name};
  }

  RemoteOptions options;
  ci::ReplicaSet replicas;
};

// Notes what a step asks for, which needs no GIL.
class CommandQueue final : public ci::SystemNetwork {
 public:
  ci::CallId Start(const ci::Replica& replica, ci::Method method, std::string request) override {
    commands_.push_back({"start", ++last_call_, &replica, method, std::move(request)});
    return last_call_;
  }
  void Read(ci::CallId call) override { commands_.push_back({"read", call}); }
  void Finish(ci::CallId call) override { Read(call); }
  void Abandon(ci::CallId call) override { commands_.push_back({"abandon", call}); }
  void Reconnect(const ci::Replica& replica) override {
    commands_.push_back({"reconnect", 0, &replica});
  }

  // Each is the name of a method of tensorwell._remote._calls.Calls, and its arguments.
  nb::list Take(const RemoteOptions& options) {
    nb::list list;
    for (const auto& [name, call, replica, method, request] : std::exchange(commands_, {})) {
      if (replica == nullptr) {
        list.append(nb::make_tuple(name, call));
      } else if (call == 0) {
        list.append(nb::make_tuple(name, Describe(*replica, options)));
      } else {
        list.append(nb::make_tuple(name, call, Describe(*replica, options), ci::PathOf(method),
                                   ci::NeedsToken(method),
                                   nb::bytes(request.data(), request.size())));
      }
    }
    return list;
  }

 private:
  struct Command {
    const char* name;
    ci::CallId call;
    const ci::Replica* replica = nullptr;
    ci::Method method = {};
    std::string request = {};
  };

  // The fields of tensorwell._remote._channels.Replica.
  static nb::tuple Describe(const ci::Replica& replica, const RemoteOptions& options) {
    const ci::ChannelSettings settings = ci::SettingsFor(replica, options);
    return nb::make_tuple(replica.label, replica.endpoint.host, replica.endpoint.port,
                          replica.endpoint.socket_path, settings.target,
                          nb::tuple(nb::cast(settings.arguments)));
  }

  std::vector<Command> commands_;
  ci::CallId last_call_ = 0;
};

// Session of _core.pyi.
class RemoteSession {
 public:
  RemoteSession(std::shared_ptr<ServerSet> servers, std::string_view kind, const nb::list& parts,
                std::optional<double> timeout)
      : servers_(std::move(servers)), options_(servers_->options) {
    if (timeout) options_.retry.timeout = ToTimeout(*timeout);
    for (const nb::handle part : parts) AddItem(nb::cast<nb::tuple>(part), kind == "fill");
    ci::ReplicaSet& replicas = servers_->replicas;
    if (kind == "digest") {
      const ci::TransferItem& item = items_.at(0);
      auto digest = std::make_unique<ci::DigestSession>(replicas, options_, commands_, *item.reader,
                                                        item.RangeOf(item.begin, item.end));
      digest_ = digest.get();
      session_ = std::move(digest);
      return;
    }
    ci::TransferVisitor keep = [this](size_t index, uint64_t /*byte_offset*/,
                                      std::span<const std::byte> data,
                                      const std::shared_ptr<const void>& message) {
      pieces_.push_back({index, data, message});
      return absl::OkStatus();
    };
    session_ = ci::MakeTransfer(replicas, options_, commands_, items_,
                                kind == "fill" ? nullptr : std::move(keep));
  }

  void JoinRead(double seconds_so_far) {
    session_->JoinRead(commands_.Now() - ToDuration(seconds_so_far));
  }

  nb::list Step(nb::handle event, double waited_seconds) {
    std::span<const std::byte> message;
    std::optional<ci::CallEvent> parsed;
    if (!event.is_none()) {
      const auto [call, content] = nb::cast<std::pair<ci::CallId, nb::object>>(event);
      parsed.emplace().call = call;
      if (nb::bytes bytes; nb::try_cast(content, bytes)) {
        message = {static_cast<const std::byte*>(bytes.data()), bytes.size()};
        parsed->message = {&message, 1};
        parsed->owner = {bytes.release().ptr(),
                         [this](PyObject* unused) { released_.push_back(nb::steal(unused)); }};
      } else {
        const auto [code, details] = nb::cast<std::pair<int, std::string>>(content);
        parsed->end = absl::Status(static_cast<absl::StatusCode>(code), details);
      }
    }
    failure_ = RunWithoutGil([&] { return session_->Step(parsed, ToDuration(waited_seconds)); });
    parsed.reset();
    released_.clear();
    return failure_.ok() ? commands_.Take(options_) : nb::list();
  }

  nb::list TakePieces() {
    nb::list list;
    for (const auto& [index, data, owner] : std::exchange(pieces_, {})) {
      const auto message = nb::borrow<nb::bytes>(static_cast<const PyObject*>(owner.get()));
      const size_t start = data.data() - static_cast<const std::byte*>(message.data());
      list.append(nb::make_tuple(index, message, start, start + data.size()));
    }
    return list;
  }

  std::optional<std::pair<int, nb::bytes>> failure() const {
    if (failure_.ok()) return std::nullopt;
    return std::pair(failure_.raw_code(),
                     nb::bytes(failure_.message().data(), failure_.message().size()));
  }

  bool done() const { return session_->done() || !failure_.ok(); }
  const ci::Session& session() const { return *session_; }
  std::optional<std::string> sha256() const {
    return digest_ != nullptr ? digest_->sha256() : std::nullopt;
  }

 private:
  struct Piece {
    size_t index;
    std::span<const std::byte> data;
    std::shared_ptr<const void> owner;  // The bytes object that holds it.
  };

  // `part` is a tensorwell._remote.Part.
  void AddItem(const nb::tuple& part, bool is_filled) {
    const Reader* reader = nullptr;
    if (part[1].is_none()) {
      reader = &own_readers_.emplace_back(Check(nb::cast<const Generator&>(part[0]).Open()));
    } else {
      reader = nb::cast<const Reader*>(borrowed_readers_.emplace_back(part[1]));
    }
    const Range range = Check(
        reader->Resolve({nb::cast<uint64_t>(part[3]), nb::cast<std::optional<uint64_t>>(part[4])}));
    ci::TransferItem& item = items_.emplace_back(ci::ItemOf(*reader, range));
    if (!is_filled) return;
    item.out = buffers_.emplace_back(part[2]).bytes();
    if (item.out.size() != item.end - item.begin) {
      Check(Invalid("out has %d bytes, but the window has %d", item.out.size(),
                    item.end - item.begin));
    }
  }

  const std::shared_ptr<ServerSet> servers_;
  // The set's, and the timeout, so that Servers that differ only in that share what they learn.
  RemoteOptions options_;
  std::deque<Reader> own_readers_;
  std::vector<nb::object> borrowed_readers_;
  std::deque<WritableBuffer> buffers_;
  std::vector<ci::TransferItem> items_;

  // A step has no GIL, so the messages that it lets go of wait here.
  std::vector<nb::object> released_;
  std::vector<Piece> pieces_;
  CommandQueue commands_;
  std::unique_ptr<ci::Session> session_;
  const ci::DigestSession* digest_ = nullptr;
  absl::Status failure_;
};

}  // namespace

void BindRemote(nb::module_& module) {
  nb::class_<ServerSet>(module, "ServerSet")
      .def(nb::init<const std::vector<std::string>&, const std::optional<std::string>&, double,
                    double, double, size_t>(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());

  nb::class_<RemoteSession>(module, "Session")
      .def(nb::init<std::shared_ptr<ServerSet>, std::string_view, const nb::list&,
                    std::optional<double>>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("join_read", &RemoteSession::JoinRead)
      .def("step", &RemoteSession::Step, nb::arg().none(), nb::arg())
      .def("take_pieces", &RemoteSession::TakePieces)
      .def_prop_ro("is_done", &RemoteSession::done)
      .def_prop_ro("failure", &RemoteSession::failure)
      .def_prop_ro("sha256", &RemoteSession::sha256)
      .def_prop_ro(
          "max_wait",
          [](const RemoteSession& self) { return Seconds(self.session().max_wait()).count(); })
      .def_prop_ro("has_reached_a_server",
                   [](const RemoteSession& self) { return self.session().has_reached_a_server(); });
}

}  // namespace tensorwell::python
