// A machine whose guest runs a container image or a directory, and takes commands. The guest is not
// trusted. Thread-safe.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kvmcore/machine/machine.h"
#include "kvmcore/sandbox/command.h"

namespace kvmcore {

// A directory of the host's that the guest sees. A machine with one cannot be saved, forked or
// moved, and can have no memory limit.
struct Share {
  std::filesystem::path host;
  std::string guest;  // Absolute.
  bool read_only = false;
};

// Only `root` is needed.
struct SandboxConfig {
  // A directory, a tar file, a disk image, an OCI layout or archive, a `docker save` archive, or a
  // docker:// name. Where one holds several images, add ":TAG". It is never written.
  std::string root;
  // With no kernel it gets the one that `vmm setup` has fetched. Its disks follow two of ours.
  MachineConfig machine = {};
  std::vector<Share> shares = {};
  std::string hostname = "sandbox";

  // For every command, as in `Command`. By default they are the image's.
  std::vector<std::string> environment = {};
  std::string user = {};
  std::string directory = {};

  // Where that kernel and the converted images are. By default kvmcore/images in $XDG_CACHE_HOME or
  // ~/.cache. Snapshots need the images that they were made on, so nothing is ever removed from it.
  std::filesystem::path image_directory = {};
  bool pull = false;       // Fetch a docker:// name even if it has been fetched before.
  Progress progress = {};  // Of the conversion.
};

// What tells a clone from the others. What is left empty stays as it was.
struct CloneIdentity {
  std::string hostname = {};
  std::optional<MacAddress> mac = {};  // Of its first network card.
};

class Sandbox {
 public:
  // These three return a running guest that takes commands at once. A clone has the host's time,
  // and random numbers of its own.
  static absl::StatusOr<std::unique_ptr<Sandbox>> Create(const SandboxConfig& config);
  // Takes a machine from `Machine::Restore` or `Machine::Receive` that has not been started. One
  // that was received is kept even if it cannot take its identity; `on_warning` then says why.
  static absl::StatusOr<std::unique_ptr<Sandbox>> Adopt(std::unique_ptr<Machine> machine,
                                                        const CloneIdentity& identity = {});
  // `host` is as for `Machine::Fork`.
  absl::StatusOr<std::unique_ptr<Sandbox>> Fork(const MachineConfig& host = {},
                                                const CloneIdentity& identity = {});

  // Stops the guest at once. Its running commands must be gone first.
  virtual ~Sandbox() = default;

  // To save, move, limit or stop it.
  virtual Machine& machine() = 0;

  // The image's entry point, with these arguments or else the image's own. A clone knows neither.
  virtual std::vector<std::string> ImageCommand(std::vector<std::string> arguments) const = 0;

  // Not-found if the guest has no such program, and permission-denied if it cannot run it.
  virtual absl::StatusOr<std::unique_ptr<RunningCommand>> Start(const Command& command) = 0;
  // Starts it, and gathers up to 256 MiB of what it writes.
  absl::StatusOr<CommandResult> Run(const Command& command, std::string_view input = {});

  // As `cp -r`. Whatever the guest sends, nothing is written outside `host`, nor over `max_bytes`.
  virtual absl::Status CopyIn(const std::filesystem::path& host, const std::string& guest) = 0;
  virtual absl::Status CopyOut(const std::string& guest, const std::filesystem::path& host,
                               uint64_t max_bytes) = 0;
  absl::Status CopyOut(const std::string& guest, const std::filesystem::path& host) {
    return CopyOut(guest, host, kUsualCopyLimit);
  }

  static constexpr uint64_t kUsualCopyLimit = 64_GiB;
};

}  // namespace kvmcore
