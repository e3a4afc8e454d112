// A `vmm` that serves the API.
#pragma once

#include "kvmcore/control/control.h"
#include "support/files.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {

class ServedVmm {
 public:
  explicit ServedVmm(std::vector<std::string> command, int input = Process::kNoInput)
      : process(WithSocket(std::move(command)), input) {
    if (!Eventually([&] { return Call("GET", "/").ok(); }))
      throw std::runtime_error(process.Wait().err);
  }

  absl::StatusOr<std::string> Call(const std::string& method, const std::string& path,
                                   const std::string& body = "") const {
    return CallControl(socket, {method, path, body});
  }
  Outcome Ctl(std::vector<std::string> words) const {
    words.insert(words.begin(), {VmmPath(), "ctl"});
    return Execute(WithSocket(words));
  }
  // The number under the first `key` of an answer.
  uint64_t Get(const std::string& path, const std::string& key) const {
    const std::string body = Must(Call("GET", path));
    return std::stoull(body.substr(body.find(fmt::format("\"{}\":", key))).substr(key.size() + 3));
  }

  const ScratchDirectory files;
  const std::string socket = files.path() / "api";
  Process process;

 private:
  std::vector<std::string> WithSocket(std::vector<std::string> command) const {
    const bool is_a_child = command.size() > 1 && command[1] == "fork";
    command.insert(command.end(), {is_a_child ? "--child-api-sock" : "--api-sock", socket});
    return command;
  }
};

}  // namespace kvmcore
