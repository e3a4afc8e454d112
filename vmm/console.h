// Joins a guest's console to standard input and output.
#pragma once

#include <atomic>
#include <string_view>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"
#include "kvmcore/machine/machine.h"

namespace vmm {

class Console {
 public:
  Console();

  // For the machine's configuration. The console must outlive that machine.
  kvmcore::SerialPeer Peer();

  // Runs `machine` until it stops, the escape key is pressed or standard output fails.
  absl::StatusOr<kvmcore::StopReason> Run(kvmcore::Machine& machine);

 private:
  void Print(std::string_view output);
  void ForwardInput(bool interactive);
  void Quit();

  const kvmcore::Fd room_;  // An eventfd: the guest can take more input.
  const kvmcore::Fd quit_;  // An eventfd: stop waiting for either stream.
  kvmcore::Machine* machine_ = nullptr;
  std::atomic<int> output_error_ = 0;
};

}  // namespace vmm
