// All that the host lends to a machine. It always comes from whoever makes or restores the machine,
// and never straight from a snapshot. `MachineConfig` says what each field means. Plain data.
#pragma once

#include <map>

#include "machine/guest_shape.h"

namespace kvmcore {

// Each is as `DeviceRecord::binding`.
using DeviceBindings = std::map<DeviceKey, std::string>;

struct SwapBindings {
  std::optional<uint64_t> memory_limit;
  std::filesystem::path directory;
  std::shared_ptr<PageStore> store;
};

struct HostBindings {
  std::filesystem::path kernel;
  std::filesystem::path initrd;
  SwapBindings swap;
  std::optional<CacheOptions> cache;
  DeviceBindings devices;
  std::vector<std::shared_ptr<VirtioDevice>> embedders_devices;

  SerialPeer console;
  std::function<void(const absl::Status&)> on_device_failure;
  std::function<void(const absl::Status&)> on_warning;
  std::function<absl::Status()> on_thread_start;

  int kick_signal;
  bool async_page_faults;
  bool track_dirty_pages;
};

}  // namespace kvmcore
