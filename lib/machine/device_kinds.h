// The kinds of device that kvmcore has. Thread-safe.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "devices/device_kind.h"
#include "kvmcore/machine/config.h"

namespace kvmcore {

// A `DeviceKind`, joined to its field of `MachineConfig`. Each method does what the kind's method
// of the same name does, for every device in that field.
class ListedKind {
 public:
  virtual ~ListedKind() = default;

  virtual std::string_view name() const = 0;
  // Whether a machine can have several, each with an id.
  virtual bool is_repeatable() const = 0;

  // Also gives each device an id of its own.
  virtual absl::Status Complete(MachineConfig& config, Completion& completion) const = 0;
  virtual absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const DeviceRecord& record) const = 0;
  virtual void Declare(const MachineConfig* config, confine::Needs& needs) const = 0;

  // From the field to records, and back.
  virtual std::vector<DeviceRecord> Split(const MachineConfig& config) const = 0;
  virtual absl::Status Join(std::span<const DeviceRecord> records, MachineConfig& config) const = 0;

  virtual void MakePathsAbsolute(MachineConfig& config) const = 0;
  // These pair the devices of the two machines in order.
  virtual void Inherit(const MachineConfig& saved, MachineConfig& given) const = 0;
  virtual absl::Status CheckRestore(const MachineConfig& saved,
                                    const MachineConfig& given) const = 0;
  virtual absl::Status Rebind(const MachineConfig& from_flags, MachineConfig& saved) const = 0;

  virtual DeviceFlag flag() const = 0;
  // Adds the device that the flag's value describes.
  virtual absl::Status ParseFlag(const std::string& value, MachineConfig& config) const = 0;
};

// In the order in which a guest finds their devices.
std::span<const std::unique_ptr<const ListedKind>> DeviceKinds();

absl::StatusOr<const ListedKind*> FindKind(std::string_view name);

}  // namespace kvmcore
