#include "tensorwell/server/telemetry/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "tensorwell/core/json_string.h"

#ifdef TENSORWELL_GRPC_USES_ABSL_LOG
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

namespace tensorwell::server {
namespace {

constexpr size_t kQueueLines = 8192;

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err, spdlog::level::off};
  return kLevels[static_cast<size_t>(level)];
}

struct Output {
  std::mutex mutex;
  std::shared_ptr<spdlog::details::thread_pool> writer;
  std::shared_ptr<spdlog::logger> logger;
  std::atomic<uint64_t> unwritten = 0;  // Lines for which there was no memory.
};

// Never destroyed, because gRPC's threads may log while the process exits.
Output& TheOutput() {
  static auto* const output = new Output;
  return *output;
}

void LogFromGrpc(bool is_error, std::string_view message) {
  Log(is_error ? LogLevel::kWarning : LogLevel::kDebug, "grpc", {{"message", message}});
}

#ifdef TENSORWELL_GRPC_USES_ABSL_LOG
class GrpcSink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    LogFromGrpc(entry.log_severity() >= absl::LogSeverity::kWarning, entry.text_message());
  }
};

void CaptureGrpcLog() {
  static auto* const sink = new GrpcSink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(sink);
}
#else
void CaptureGrpcLog() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogFromGrpc(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                     const std::string& message) { LogFromGrpc(true, message); });
}
#endif

}  // namespace

void StartLogging(LogLevel least) {
  auto writer = std::make_shared<spdlog::details::thread_pool>(kQueueLines, 1);
  auto logger = std::make_shared<spdlog::async_logger>(
      "tensorwell", std::make_shared<spdlog::sinks::stderr_sink_st>(), writer,
      spdlog::async_overflow_policy::overrun_oldest);
  logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                      spdlog::pattern_time_type::utc);
  logger->set_level(ToSpdlog(least));
  static std::once_flag captured;
  std::call_once(captured, CaptureGrpcLog);

  Output& output = TheOutput();
  const std::lock_guard lock(output.mutex);
  output.writer = std::move(writer);
  output.logger = std::move(logger);
}

void StopLogging() {
  Output& output = TheOutput();
  std::unique_lock lock(output.mutex);
  output.logger.reset();
  const auto writer = std::move(output.writer);  // Its destructor empties the queue.
  lock.unlock();
}

void Log(LogLevel level, std::string_view event, std::initializer_list<LogField> fields) try {
  Output& output = TheOutput();
  std::unique_lock lock(output.mutex);
  if (output.logger == nullptr || !output.logger->should_log(ToSpdlog(level))) return;
  lock.unlock();

  std::string line = absl::StrFormat(R"("event":"%s")", event);
  for (const auto& [name, value] : fields) {
    if (const auto* count = std::get_if<uint64_t>(&value)) {
      absl::StrAppendFormat(&line, R"(,"%s":%d)", name, *count);
    } else if (const auto* real = std::get_if<double>(&value)) {
      absl::StrAppendFormat(&line, R"(,"%s":%.3f)", name, *real);
    } else if (const auto text = std::get<std::string_view>(value); !text.empty()) {
      absl::StrAppendFormat(&line, R"(,"%s":%s)", name, JsonString(text));
    }
  }
  lock.lock();
  if (output.logger != nullptr) output.logger->log(ToSpdlog(level), spdlog::string_view_t(line));
} catch (const std::bad_alloc&) {
  ++TheOutput().unwritten;
}

uint64_t DroppedLogLines() {
  Output& output = TheOutput();
  const std::lock_guard lock(output.mutex);
  return output.unwritten + (output.writer == nullptr ? 0 : output.writer->overrun_counter());
}

}  // namespace tensorwell::server
