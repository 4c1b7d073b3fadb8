#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace tensorwell::test {

// A real tensorwell-server on loopback, for as long as this lives.
class ServerProcess {
 public:
  explicit ServerProcess(std::vector<std::string> flags = {},
                         const std::string& listen = "127.0.0.1:0") {
    const char* folder = std::getenv("TENSORWELL_BIN_DIR");
    const std::string program =
        std::string(folder != nullptr ? folder : "build/bin") + "/tensorwell-server";
    flags.insert(flags.begin(), {program, "--log-level", "off", "--listen", listen});
    std::vector<char*> argv;
    argv.reserve(flags.size() + 1);
    for (std::string& flag : flags) argv.push_back(flag.data());
    argv.push_back(nullptr);

    std::array<int, 2> output{};
    if (pipe2(output.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    const int error = posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(output[1]);

    std::string line;
    for (char c = 0; read(output[0], &c, 1) == 1 && c != '\n';) line += c;
    close(output[0]);
    if (error != 0) throw std::runtime_error("cannot run " + program);
    if (!line.starts_with("listening on ")) {
      Kill();
      throw std::runtime_error("the server did not start on " + listen);
    }
    address_ = line.substr(line.rfind(' ') + 1);
  }
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess() { Kill(); }

  const std::string& address() const { return address_; }
  std::string port() const { return address_.substr(address_.rfind(':') + 1); }

  void Freeze() const { kill(pid_, SIGSTOP); }
  void Kill() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    pid_ = 0;
  }

 private:
  pid_t pid_ = 0;
  std::string address_;
};

}  // namespace tensorwell::test
