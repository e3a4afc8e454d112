// All that a machine needs to know about one kind of device. Each kind has a folder here with a
// kind.h, and a line in machine/device_kinds.cc. docs/adding-a-device.md shows a whole one.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "confine/needs.h"
#include "devices/built_in_device.h"

namespace kvmcore {

// The configuration of a kind that has nothing to choose, and whose field is therefore a bool.
struct NoOptions {};

// What `DeviceKind::Complete` has to go by.
struct Completion {
  // How many queues a device gets that has not asked for a number. Each takes a descriptor.
  uint16_t usual_queues() const { return std::min<uint32_t>(vcpus, 16); }

  size_t number = 0;  // Counts the machine's devices of this kind.
  uint32_t vcpus = 1;
  uint64_t boot_memory = 0;
  uint32_t max_slots = 0;
  bool is_a_sandbox = false;
  std::string usual_cmdline = {};  // A kind appends what Linux needs to make use of the device.
  std::string shares_memory = {};  // A kind names here what lets another process map the memory.
};

// The flag of `vmm run` that adds a device.
struct DeviceFlag {
  std::string name;
  std::string value_name = {};  // Empty if it takes no value.
  std::string help;
  bool rebinds = false;  // Whether `vmm restore` takes it too, for `DeviceKind::Rebind`.
  bool value_is_optional = false;
};

// `Config` is what an embedder fills in for one device. A kind has no state.
template <typename Config>
class DeviceKind {
 public:
  virtual ~DeviceKind() = default;

  // It is saved in snapshots, and so never changes.
  virtual std::string_view name() const = 0;

  // Checks `config`, and fills in its blanks.
  virtual absl::Status Complete(Config& /*config*/, Completion& /*completion*/) const {
    return absl::OkStatus();
  }
  // Takes the host's files and sockets, but starts no thread.
  virtual absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const Config& config) const = 0;
  // Adds the system calls and files that the device needs. Null stands for any configuration.
  virtual void Declare(const Config* /*config*/, confine::Needs& /*needs*/) const {}

  // Parts what the guest sees from what the host lends, and joins them again. A kind that has
  // options needs both. The record that is joined may come from a snapshot, and is not trusted.
  virtual DeviceRecord Split(const Config& /*config*/) const { return {}; }
  virtual absl::StatusOr<Config> Join(const DeviceRecord& /*record*/) const { return Config{}; }

  // Before a save, so that the snapshot can be restored in another directory.
  virtual void MakePathsAbsolute(Config& /*config*/) const {}
  // Before a restore: fills the blanks of `given` that the saved guest has settled.
  virtual void Inherit(const Config& /*saved*/, Config& /*given*/) const {}
  // Whether a guest that was saved with one device can go on with the other. Both are complete.
  virtual absl::Status CheckRestore(const Config& /*saved*/, const Config& /*given*/) const {
    return absl::OkStatus();
  }

  virtual DeviceFlag flag() const = 0;
  virtual absl::StatusOr<Config> ParseFlag(const std::string& /*value*/) const { return Config{}; }
  // Takes what the host lends from a flag of `vmm restore`, and keeps the rest of `saved`.
  virtual absl::Status Rebind(const Config& /*from_flag*/, Config& /*saved*/) const {
    return absl::OkStatus();
  }
};

}  // namespace kvmcore
