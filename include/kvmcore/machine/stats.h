// What a machine has done. Plain data.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "kvmcore/devices/config.h"
#include "kvmcore/its/its.h"
#include "kvmcore/paging/stats.h"

namespace kvmcore {

struct MachineStats {
  uint64_t slots = 0;               // Of its memory, just now.
  uint64_t slot_bytes = 0;          // In them all.
  uint64_t slot_generation = 0;     // Grows with every change.
  std::optional<PagerStats> pager;  // If it has one, or is mapped from the page cache.
  std::optional<ItsStats> its;      // With `ItsKind::kUser`.
  uint64_t its_pauses = 0;          // How often that ITS's commands have held the vCPUs.
  // KVM's own counters under its names for them, from Linux 5.14. The vCPUs' are added up.
  std::map<std::string, uint64_t> kvm_vm;
  std::map<std::string, uint64_t> kvm_vcpus;
  std::map<std::string, DiskStats> disks;  // By id.
  // By kind and id, as in "disk/disk0" or "entropy". Your own are "own/0" and so on.
  std::map<std::string, DeviceStats> devices;
  // The longest that the latest save or fork held the guest.
  std::chrono::microseconds latest_pause = {};
};

}  // namespace kvmcore
