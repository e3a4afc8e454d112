#include "race/monitor.h"

#include <thread>

#include <fmt/core.h>

#include "base/unix_socket.h"
#include "kvmcore/control/control.h"

namespace kvmcore::bench {
namespace {

std::vector<std::string> WithSocket(std::vector<std::string> command, const std::string& socket) {
  command.insert(command.end(), {"--api-sock", socket});
  return command;
}

}  // namespace

Monitor::Monitor(std::vector<std::string> command)
    : process_(WithSocket(std::move(command), socket_), input_.reader.get()) {}

void Monitor::Call(const std::string& method, const std::string& path,
                   const std::string& body) const {
  for (const Stopwatch waiting; !ConnectTo(socket_).ok() && waiting.Seconds() < 60;) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  Must(CallControl(socket_, {.method = method, .path = path, .body = body}));
}

double Monitor::AwaitBoot() {
  process_.AwaitOutput("B");
  return since_start_.Seconds() * 1e3;
}

double Monitor::Order(char letter) {
  input_.Write({&letter, 1});
  process_.AwaitOutput(std::string(1, static_cast<char>(std::toupper(letter))));
  return since_start_.Seconds() * 1e3;
}

double Monitor::Mebibytes(const std::string& field) const {
  const std::string sums = ReadFile(fmt::format("/proc/{}/smaps_rollup", process_.pid()));
  const std::string heading = '\n' + field + ':';
  return std::stod(sums.substr(sums.find(heading) + heading.size())) / 1024;
}

}  // namespace kvmcore::bench
