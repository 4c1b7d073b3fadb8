#include "tensorwell/client/driver/channel_settings.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace tensorwell::client_internal {
namespace {

// What an unread call can pin in the client. gRPC's own estimate grows without a useful bound.
constexpr int kStreamWindowBytes = 8 << 20;

std::string TargetFor(const Endpoint& endpoint) {
  std::string target = endpoint.is_socket()                           ? "unix:"
                       : endpoint.host.find(':') != std::string::npos ? "ipv6:"
                                                                      : "ipv4:";
  const std::string_view kept = endpoint.is_socket() ? "/" : ".:[]";
  for (const char c : endpoint.is_socket() ? endpoint.socket_path : endpoint.ToString()) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = absl::ascii_isalnum(byte) || kept.find(c) != std::string_view::npos;
    target += is_plain ? std::string(1, c) : absl::StrFormat("%%%02X", byte);
  }
  return target;
}

}  // namespace

ChannelSettings SettingsFor(const Replica& replica, const RemoteOptions& options) {
  const Endpoint& named = replica.named;
  const std::string host = named.is_socket() ? "localhost" : named.host;
  const std::string name = options.tls ? options.tls->server_name : "";
  const std::string authority = named.is_socket() ? host : named.ToString();
  const std::chrono::milliseconds handshake_time = std::clamp(
      options.retry.connect_timeout, kLeastConnectTime, std::chrono::milliseconds(INT_MAX));
  ChannelSettings settings{
      TargetFor(replica.endpoint),
      {
          {"grpc.default_authority", name.empty() ? authority : name},
          // No pings: on a slow link their answers wait behind the data, and gRPC would hang up.
          {"grpc.http2.bdp_probe", 0},
          {"grpc.http2.lookahead_bytes", kStreamWindowBytes},
          {"grpc.http2.max_frame_size", 4 << 20},
          // Retries are the session's, which knows where to resume. gRPC need only reconnect.
          {"grpc.enable_retries", 0},
          {"grpc.initial_reconnect_backoff_ms", 100},
          {"grpc.max_reconnect_backoff_ms", 1000},
          // Despite its name, this is the time that connecting may take.
          {"grpc.min_reconnect_backoff_ms", static_cast<int>(handshake_time.count())},
          {"grpc.use_local_subchannel_pool", 1},
          // gRPC sees only a numeric address, which the names in no_proxy would not match.
          {"grpc.enable_http_proxy", 0},
      }};
  if (options.tls) {
    // gRPC sends this as it stands for the TLS server name, where a port would defeat routing.
    settings.arguments.emplace_back("grpc.ssl_target_name_override", name.empty() ? host : name);
  }
  return settings;
}

std::string_view PathOf(Method method) {
  constexpr std::array kPaths = {
      "/tensorwell.v1.TensorService/GenerateTensor", "/tensorwell.v1.TensorService/GenerateTensors",
      "/tensorwell.v1.TensorService/StreamDigest", "/tensorwell.v1.TensorService/GetServerInfo",
      "/grpc.health.v1.Health/Check"};
  return kPaths.at(static_cast<size_t>(method));
}

}  // namespace tensorwell::client_internal
