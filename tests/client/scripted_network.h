#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/client/protocol/supervisor.h"

// Servers and a clock that exist only as data, for tests of the Supervisor.
namespace tensorwell::client_internal {

// How a server behaves. A test may change it at any time.
struct ScriptedServer {
  Clock::time_point frozen_until = {};  // Until then it answers nothing.
  Clock::time_point down_until = {};    // Until then it refuses connections.
  Clock::duration work_time = {};       // Before each message of a stream.
  std::optional<absl::Status> ends_streams_with = {};
  std::optional<absl::Status> ends_checks_with = {};
  bool serving = true;                             // What it tells a health check.
  std::optional<Clock::duration> heartbeat = {};   // How often a stream at work sends one.
  std::optional<Clock::duration> cuts_after = {};  // A stream's work, as a proxy might.
  bool streams_frozen = false;  // Health checks go on, as from another server behind a proxy.
  bool checks_frozen = false;   // The reverse, as when they wait behind an upload.
  uint64_t link_bytes_per_second = 0;  // What crosses its connections, frozen or not.

  // What it was asked.
  int streams = 0;
  int reconnections = 0;
  std::vector<Clock::time_point> health_checks = {};
};

// What outlasts one call. Time passes only in Poll, or as the test moves it.
struct Script {
  Clock::time_point now = Clock::time_point(std::chrono::hours(1));
  Clock::duration stall = {};                     // This process stands still in the next poll.
  std::map<std::string, ScriptedServer> servers;  // By address.
  int abandoned_streams = 0;
};

class ScriptedNetwork final : public Network {
 public:
  explicit ScriptedNetwork(Script& script) : script_(script) {}

  CallId Start(const Replica& replica, Method method, std::string /*request*/) override {
    ScriptedServer& server = script_.servers[replica.endpoint.ToString()];
    const bool health = method == Method::kHealthCheck;
    if (health) server.health_checks.push_back(script_.now);
    if (!health) ++server.streams;
    calls_[++last_id_] = {
        .server = &server, .health = health, .asked_at = script_.now, .work_since = script_.now};
    return last_id_;
  }

  static bool IsHeartbeat(Pieces message) { return message.empty(); }

  void Read(CallId call) override {
    Call& state = calls_.at(call);
    state.asked_at = script_.now;
    if (!std::exchange(state.beat, false)) state.work_since = script_.now;
  }

  void Finish(CallId call) override {
    Read(call);
    calls_.at(call).finishing = true;
  }

  void Abandon(CallId call) override {
    const auto ended = calls_.extract(call);
    if (!ended.empty() && !ended.mapped().health) ++script_.abandoned_streams;
  }

  std::optional<CallEvent> Poll(std::chrono::milliseconds timeout) {
    script_.now += std::exchange(script_.stall, {});
    for (auto& [id, call] : calls_) {
      std::optional<CallEvent> event = Answer(id, call);
      if (!event) continue;
      call.asked_at.reset();
      if (event->end) calls_.erase(event->call);
      script_.now += std::chrono::milliseconds(1);
      return event;
    }
    script_.now += timeout;
    return std::nullopt;
  }

  void Reconnect(const Replica& replica) override {
    ++script_.servers[replica.endpoint.ToString()].reconnections;
  }

  uint64_t BytesExchanged(const Replica& replica) override {
    const auto time = std::chrono::floor<std::chrono::milliseconds>(script_.now.time_since_epoch());
    return script_.servers[replica.endpoint.ToString()].link_bytes_per_second * time.count() / 1000;
  }

  Clock::time_point Now() override { return script_.now; }
  double Jitter() override { return 0; }

 private:
  struct Call {
    const ScriptedServer* server = nullptr;
    bool health = false;
    std::optional<Clock::time_point> asked_at = {};  // Absent: it waits for the client.
    Clock::time_point work_since = {};
    bool beat = false;  // Its last message was a heartbeat.
    bool finishing = false;
  };

  std::optional<CallEvent> Answer(CallId id, Call& call) {
    const ScriptedServer& server = *call.server;
    if (!call.asked_at || script_.now < server.frozen_until) return std::nullopt;
    if (script_.now < server.down_until) return {{id, absl::UnavailableError("refused")}};
    if (call.finishing) return {{id, absl::OkStatus()}};
    if (call.health && server.checks_frozen) return std::nullopt;
    if (call.health && server.ends_checks_with) return {{id, server.ends_checks_with}};
    if (!call.health) {
      if (server.ends_streams_with) return {{id, server.ends_streams_with}};
      if (server.streams_frozen) return std::nullopt;
      const Clock::duration worked = script_.now - call.work_since;
      if (server.cuts_after && worked >= *server.cuts_after) {
        return {{id, absl::UnavailableError("cut")}};
      }
      if (worked < server.work_time) {
        call.beat = server.heartbeat && script_.now - *call.asked_at >= *server.heartbeat;
        return call.beat ? std::optional(CallEvent{.call = id}) : std::nullopt;
      }
    }
    // A HealthCheckResponse. The supervisor does not look inside a stream's messages.
    message_ = {std::byte{8}, std::byte(server.serving ? 1 : 2)};
    piece_ = message_;
    return {{.call = id, .message = {&piece_, 1}}};
  }

  Script& script_;
  std::map<CallId, Call> calls_;
  CallId last_id_ = 0;
  std::array<std::byte, 2> message_ = {};
  std::span<const std::byte> piece_;
};

}  // namespace tensorwell::client_internal
