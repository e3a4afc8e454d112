// Another program, which does some work for us. Thread-compatible.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace kvmcore::sandbox {

class Tool {
 public:
  struct Launch {
    std::vector<std::string> command;  // The first is looked for in PATH, and then in /usr/sbin.
    const char* package;               // Debian's, for the error if it is missing.
    int input = -1;
    std::filesystem::path directory = {};
  };

  static absl::StatusOr<Tool> Start(const Launch& launch);
  static absl::Status Run(const Launch& launch);
  Tool(Tool&& other) noexcept
      : name_(std::move(other.name_)),
        pid_(std::exchange(other.pid_, 0)),
        log_(std::move(other.log_)) {}
  // Kills it, unless it has been waited for.
  ~Tool();

  // The error has the last of what it has written.
  absl::Status Wait();
  std::string LastWords() const;

 private:
  Tool(std::string name, pid_t pid, Fd log)
      : name_(std::move(name)), pid_(pid), log_(std::move(log)) {}

  std::string name_;
  pid_t pid_;
  Fd log_;
};

}  // namespace kvmcore::sandbox
