// One process of `vmm` or of Firecracker, whose guest is the `racer`.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "harness/stopwatch.h"
#include "support/files.h"
#include "support/pipe.h"
#include "support/process.h"

namespace kvmcore::bench {

class Monitor {
 public:
  // It adds the flag for an API socket to `command`.
  explicit Monitor(std::vector<std::string> command);

  // Waits for the socket first.
  void Call(const std::string& method, const std::string& path, const std::string& body) const;

  // These two return the milliseconds from the process's start to the guest's answer. An order can
  // be given once.
  double AwaitBoot();
  double Order(char letter);

  // The sum of a field of the process's smaps.
  double Mebibytes(const std::string& field) const;

 private:
  const ScratchDirectory files_;
  const std::string socket_ = files_.path() / "api";
  const Pipe input_;
  const Stopwatch since_start_;
  Process process_;
};

}  // namespace kvmcore::bench
