// What the options of a call that makes a machine mean.
#pragma once

#include "c/options.h"
#include "kvmcore/sandbox/sandbox.h"
#include "kvmcore/store/snapshot_store.h"

namespace kvmcore::c {

enum class Origin : uint8_t { kBoot, kRestore, kFork, kArrival };

struct Settings {
  // The caller has read any options of its own.
  static absl::StatusOr<Settings> Read(OptionReader& reader, Origin origin);

  MachineConfig& machine() { return sandbox.machine; }
  const MachineConfig& machine() const { return sandbox.machine; }

  SandboxConfig sandbox;  // With no root, only its machine counts.
  CloneIdentity identity;
  bool has_random_mac = false;  // Each child of a fork draws its own.
  RestoreOptions restore;
  StoreOptions store;
  std::shared_ptr<const Fd> console;

  std::string vmm;  // The program that is to run it. Empty for this process.
  std::string api_socket;

  std::vector<Option> options;  // All that the above come from. They keep their descriptors open.
  std::stop_token cancel;
};

StoreOptions ReadStoreOptions(OptionReader& reader);

// Those that a fork's children have too, unless they are given others.
std::vector<Option> HeritageOf(const std::vector<Option>& options);

}  // namespace kvmcore::c
