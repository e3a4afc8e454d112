// Firecracker's HTTP API, and kvmcore's additions to it, over one `Machine`. `Stop` and
// `AwaitMachine` are safe from any thread. Call the rest from one, and `Serve` last.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/machine/machine.h"

namespace kvmcore {

// For `Control::Create`.
struct ControlOptions {
  std::filesystem::path socket = {};      // Made for its owner only. Empty for none.
  std::string id = "anonymous-instance";  // 1 to 64 letters, digits and hyphens.
  uint32_t max_body_size = 51200;         // Of a request, in bytes.
  // Confines the whole process, for good, just before the machine starts. A system call that this
  // machine and its API do not need then raises SIGSYS, in your own code too. Without a
  // `socket` that includes making files, so nothing can then save the machine or replace a disk.
  bool seccomp = false;
  // Requests change this, and the machine is made from the result.
  MachineConfig machine = {};
  // Called after `Stop`, or a request to stop, on that thread.
  std::function<void()> on_stop = {};

  // With `seccomp`, confinement begins in `Create`, and so before a kernel or a snapshot is read.
  // Call that before you start a thread. Where the host has Landlock, no file in /proc or /sys can
  // then be opened; and none at all by the machine's threads, or by the caller after `Serve`.
  // Those threads, and so their callbacks, also lose the calls that only others need.
  bool confine_early = false;
  // With that, the only places where files may be opened, beside those that `machine` names.
  std::vector<std::filesystem::path> directories = {};
  // Lets `Restart` be called. The filter then goes on allowing all that makes a machine.
  bool restartable = false;

  // With `confine_early`, files for the log and the metrics that may be opened wherever they are.
  // One that is not there is made.
  std::vector<std::filesystem::path> outputs = {};

  std::optional<uint32_t> max_metadata_size = {};  // In bytes. By default `max_body_size`.
  bool boot_timer = false;                         // Logs when the guest says that it has booted.
  std::chrono::milliseconds record_time = RestoreOptions().record_time;  // For a load.
  std::map<std::string, uint64_t> metrics = {};  // For every line of them, by "group.name".
};

// Such as {"PATCH", "/vm", R"({"state": "Paused"})"}.
struct ControlRequest {
  std::string method;
  std::string path;
  std::string body = {};
  std::shared_ptr<Fd> descriptor = {};  // For a route that takes one. A call empties it.
};

class Control {
 public:
  // Clients can connect at once, and are answered after `Serve`.
  static absl::StatusOr<std::unique_ptr<Control>> Create(const ControlOptions& options);
  // Answers the requests under way, destroys the machine and removes the socket.
  virtual ~Control() = default;

  // Does what a client's request would, and returns the answer's body.
  virtual absl::StatusOr<std::string> Call(const ControlRequest& request) = 0;
  // Reads a configuration file of Firecracker's, and starts that machine.
  virtual absl::Status StartFromFile(const std::filesystem::path& path) = 0;
  // `ControlOptions::machine`, joined to the log and to the confinement, for a machine of your own.
  virtual MachineConfig config() const { return {}; }
  // Starts a machine of the caller's making. There is only ever one.
  virtual absl::Status Start(std::unique_ptr<Machine> machine) = 0;
  // Begins to answer clients, on threads of its own, and returns.
  virtual absl::Status Serve() = 0;

  // Grants a reboot: destroys the machine, and boots another from its present configuration. This
  // alone may follow `Serve`.
  virtual absl::Status Restart() { return absl::UnimplementedError("this cannot restart"); }

  // Waits until a machine has been started. Null if `Stop` came first.
  virtual Machine* AwaitMachine() = 0;
  // Stops the machine, or keeps one from starting. Does not wait.
  virtual void Stop() = 0;
};

// The client's end. A refusal comes back as an error with the server's message.
absl::StatusOr<std::string> CallControl(const std::filesystem::path& socket,
                                        const ControlRequest& request);
// `Machine::Capture`, of the machine that another process serves.
absl::StatusOr<Snapshot> CaptureThroughControl(const std::filesystem::path& socket);

}  // namespace kvmcore
