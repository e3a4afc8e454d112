// What clients have asked for, and the parts of Firecracker's configuration that change it. Each
// serves both a route and a section of the file, and leaves its errors in `fields`.
#pragma once

#include <map>
#include <string>

#include "control/fields.h"
#include "kvmcore/machine/config.h"

namespace kvmcore::control {

inline constexpr Fields::Names kCacheTypes = {"Unsafe", "Writeback"};
inline constexpr Fields::Names kIoEngines = {"Sync", "Async"};
inline constexpr Fields::Names kPageSizes = {"None", "Transparent", "2M"};  // As `PageSize`.
inline constexpr Fields::Names kDiskFormats = {"detect", "raw", "qcow2"};   // As `DiskFormat`.
inline constexpr uint64_t kMaxMebibytes = kMaxMemory / 1_MiB;

struct Settings {
  // What Firecracker says of a drive beyond a `DiskConfig`.
  struct Drive {
    bool is_root = false;
    std::optional<std::string> partuuid;
    size_t cache_type = 0;
    size_t io_engine = 0;
  };

  // The machine to boot, with the root drive first and named on the command line.
  absl::StatusOr<MachineConfig> ToBoot() const;
  absl::Status AddOwnOptionsToDisks(MachineConfig& config) const;
  // The id of the drive or the persistent memory that is the root. Empty for none.
  std::string root_id() const;
  std::string RootParameters() const;

  MachineConfig machine;
  std::map<std::string, Drive> drives = {};
  // What our own section adds to some drives: only the id, and the fields for overlays and formats.
  std::vector<DiskConfig> own_drives = {};
  bool track_dirty_pages = false;
  std::string cpu_template = {};  // The name of a static one.
  std::string root_pmem = {};     // Its id.
  // In snapshots, as Firecracker does, for a machine that came from its routes or its file.
  bool keep_relative_paths = false;
};

void SetBootSource(Fields& fields, Settings& settings);
void SetMachine(Fields& fields, Settings& settings);
void ChangeMachine(Fields& fields, Settings& settings);
void SetDrive(Fields& fields, Settings& settings);
void SetNetwork(Fields& fields, Settings& settings);
void SetMetadataService(Fields& fields, Settings& settings);
void SetPmem(Fields& fields, Settings& settings);
void SetVsock(Fields& fields, Settings& settings);
void SetEntropy(Fields& fields, Settings& settings);
void SetBalloon(Fields& fields, Settings& settings);
void SetHotplug(Fields& fields, Settings& settings);
void SetOwnOptions(Fields& fields, Settings& settings);

}  // namespace kvmcore::control
