// The methods of `Machine` that act on one particular device.
#include "devices/balloon/balloon.h"
#include "devices/balloon/kind.h"
#include "devices/block/block.h"
#include "devices/hotplug/memory_plug.h"
#include "machine/kvm_machine.h"

namespace kvmcore {
namespace {

absl::Status WithBalloon(DeviceSet& devices, absl::FunctionRef<absl::Status(Balloon&)> task) {
  return devices.With<Balloon>("", "a balloon", task);
}

absl::Status WithMemoryPlug(DeviceSet& devices, absl::FunctionRef<absl::Status(MemoryPlug&)> task) {
  return devices.With<MemoryPlug>("", "hot-pluggable memory", task);
}

}  // namespace

absl::Status KvmMachine::SetBalloon(uint64_t bytes) {
  RETURN_IF_ERROR(balloon::CheckTarget(bytes, shape_.memory));
  return WithBalloon(*devices_, [bytes](Balloon& device) {
    device.SetTarget(bytes);
    return absl::OkStatus();
  });
}

absl::Status KvmMachine::SetBalloonStatsInterval(std::chrono::seconds interval) {
  return WithBalloon(*devices_, [&](Balloon& device) { return device.SetStatsInterval(interval); });
}

absl::Status KvmMachine::SetFreePageHinting(Hinting hinting) {
  return WithBalloon(*devices_, [&](Balloon& device) { return device.SetHinting(hinting); });
}

absl::StatusOr<BalloonStatus> KvmMachine::balloon() {
  BalloonStatus status;
  RETURN_IF_ERROR(WithBalloon(*devices_, [&](const Balloon& device) {
    status = device.status();
    return absl::OkStatus();
  }));
  return status;
}

absl::Status KvmMachine::SetHotplug(uint64_t bytes) {
  return WithMemoryPlug(*devices_, [bytes](MemoryPlug& device) { return device.Request(bytes); });
}

absl::StatusOr<HotplugStatus> KvmMachine::hotplug() {
  HotplugStatus status;
  RETURN_IF_ERROR(WithMemoryPlug(*devices_, [&](const MemoryPlug& device) {
    status = device.status();
    return absl::OkStatus();
  }));
  return status;
}

absl::Status KvmMachine::ReplaceDisk(const std::string& id, const std::filesystem::path& path) {
  const std::string what = "a disk " + Quote(id) + " that has an image";
  std::shared_ptr<const DiskBackend> old_image;
  RETURN_IF_ERROR(devices_->With<BlockDevice>(id, what, [&](const BlockDevice& disk) {
    old_image = disk.image();
    return absl::OkStatus();
  }));
  // On this thread, since the disk's may not be allowed to open files.
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> new_image, old_image->Reopen(path));
  return devices_->With<BlockDevice>(id, what, [&](BlockDevice& disk) {
    disk.Replace(std::move(new_image), path);
    return absl::OkStatus();
  });
}

std::map<std::string, DiskStats> KvmMachine::StatsOfDisks() const {
  std::map<std::string, DiskStats> stats;
  devices_->ForEach<BlockDevice>(
      [&](const std::string& id, const BlockDevice& disk) { stats[id] = disk.stats(); });
  return stats;
}

}  // namespace kvmcore
