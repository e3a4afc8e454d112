#include "machine/device_set.h"

#include "devices/entropy.h"
#include "devices/net/card.h"
#include "devices/vsock/vsock.h"

namespace kvmcore {

absl::StatusOr<std::unique_ptr<DeviceSet>> DeviceSet::Open(const MachineConfig& config) {
  std::unique_ptr<DeviceSet> set(new DeviceSet(config));
  const size_t most = set->on_pci_ ? pci::RootBus::kMaxFunctions : arch::MaxMmioDevices();
  const size_t count =
      config.disks.size() + config.networks.size() + config.devices.size() +
      std::ranges::count(std::array{config.vsock.has_value(), config.entropy,
                                    config.balloon.has_value(), config.hotplug.has_value()},
                         true);
  if (count > most) {
    return OutOfRange("a machine has at most {} devices on {}, not {}", most,
                      set->on_pci_ ? "PCI" : "MMIO", count);
  }
  RETURN_IF_ERROR(set->OpenAll(config));
  return set;
}

absl::Status DeviceSet::OpenAll(const MachineConfig& config) {
  for (const DiskConfig& disk : config.disks) {
    ASSIGN_OR_RETURN(disks_.emplace_back(), OpenBlockDevice(disk));
    members_.push_back({disks_.back()});
  }
  for (size_t i = 0; i < config.networks.size(); ++i) {
    ASSIGN_OR_RETURN(members_.emplace_back().device, net::OpenCard(config.networks[i], i));
  }
  if (config.vsock) {
    ASSIGN_OR_RETURN(members_.emplace_back().device, vsock::Open(*config.vsock));
  }
  if (config.entropy) members_.push_back({std::make_shared<Entropy>()});
  if (config.balloon) members_.push_back({balloon_ = std::make_shared<Balloon>(*config.balloon)});
  if (config.hotplug) members_.push_back({plug_ = std::make_shared<MemoryPlug>(*config.hotplug)});
  for (const std::shared_ptr<VirtioDevice>& device : config.devices) {
    if (!device || std::ranges::count(members_, device, &Member::device) != 0) {
      return InvalidArgument("one of the devices is null, or is given twice");
    }
    members_.push_back({device});
  }
  return absl::OkStatus();
}

uint64_t DeviceSet::max_pinned_bytes() const {
  uint64_t queues = 0;
  for (const Member& member : members_) queues += member.device->Identify().queues;
  return queues * virtio::kMaxPinnedByQueue;
}

absl::Status DeviceSet::Plug(arch::Board& board, const virtio::Environment& environment,
                             const MemoryPlug::Region& hotplug, const DiskListener& disk_listener) {
  for (const std::shared_ptr<BlockDevice>& disk : disks_) disk->Listen(disk_listener);
  if (plug_) plug_->Attach(hotplug);
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    if (on_pci_) {
      ASSIGN_OR_RETURN(member.pci,
                       virtio::PciTransport::Create(member.device, environment, *board.wiring,
                                                    board.pci->NextPlace()));
      board.pci->Add(*member.pci);
    } else {
      const virtio::MmioPlace place = arch::MmioPlaceOf(i);
      ASSIGN_OR_RETURN(member.mmio, virtio::MmioTransport::Create(member.device, environment,
                                                                  *board.wiring, place));
      RETURN_IF_ERROR(
          board.mmio.Add(place.base.value(), virtio::MmioPlace::kWindowSize, *member.mmio));
    }
  }
  return absl::OkStatus();
}

absl::Status DeviceSet::OnEachThread(const std::function<absl::Status()>& task) {
  for (const Member& member : members_) RETURN_IF_ERROR(On(member.device.get(), "it", task));
  return absl::OkStatus();
}

absl::Status DeviceSet::Suspend(SavedState& state) {
  std::vector<DeviceState>& states = state.devices;
  for (const Member& member : members_) {
    states.push_back({member.runner().identity().type, member.runner().Suspend()});
    if (member.pci) states.back().pci = member.pci->Save();
  }
  for (const std::shared_ptr<BlockDevice>& disk : disks_) {
    RETURN_IF_ERROR(On(disk.get(), "a disk", [&] {
      ASSIGN_OR_RETURN(state.disk_times.emplace_back(), disk->Flush());
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

void DeviceSet::Resume() {
  for (const Member& member : members_) member.runner().Resume();
  for (size_t i = 0; i < disks_.size(); ++i) {  // They are the first members.
    members_[i].runner().Post([disk = disks_[i]] { disk->Retry(); });
  }
}

absl::Status DeviceSet::Restore(std::span<const DeviceState> states) {
  const auto type_of = [](const Member& member) { return member.runner().identity().type; };
  if (!std::ranges::equal(states, members_, {}, &DeviceState::type, type_of)) {
    return InvalidArgument(
        "the snapshot has other devices; give those of your own again, in order");
  }
  for (size_t i = 0; i < states.size(); ++i) {
    if (members_[i].pci) RETURN_IF_ERROR(members_[i].pci->Restore(states[i].pci));
    RETURN_IF_ERROR(members_[i].runner().Restore(states[i].virtio));
  }
  return absl::OkStatus();
}

absl::Status DeviceSet::On(const VirtioDevice* device, std::string_view what,
                           absl::FunctionRef<absl::Status()> task) {
  absl::Status status = FailedPrecondition("the machine was made without {}", what);
  for (const Member& member : members_) {
    if (member.device.get() == device) member.runner().Call([&] { status = task(); });
  }
  return status;
}

absl::Status DeviceSet::SetBalloon(uint64_t bytes) {
  return On(balloon_.get(), "a balloon", [&] {
    balloon_->SetTarget(bytes);
    const MutexLock lock(mutex_);
    balloon_config_ = balloon_->options();
    return absl::OkStatus();
  });
}

absl::Status DeviceSet::SetBalloonStatsInterval(std::chrono::seconds interval) {
  return On(balloon_.get(), "a balloon", [&] {
    RETURN_IF_ERROR(balloon_->SetStatsInterval(interval));
    const MutexLock lock(mutex_);
    balloon_config_ = balloon_->options();
    return absl::OkStatus();
  });
}

template <typename Device>
auto DeviceSet::StatusOf(const Device* device, std::string_view what)
    -> absl::StatusOr<decltype(device->status())> {
  decltype(device->status()) status;
  RETURN_IF_ERROR(On(device, what, [&] {
    status = device->status();
    return absl::OkStatus();
  }));
  return status;
}

absl::StatusOr<BalloonStatus> DeviceSet::balloon() { return StatusOf(balloon_.get(), "a balloon"); }

absl::Status DeviceSet::SetHotplug(uint64_t bytes) {
  return On(plug_.get(), "hot-pluggable memory", [&] { return plug_->Request(bytes); });
}

absl::StatusOr<HotplugStatus> DeviceSet::hotplug() {
  return StatusOf(plug_.get(), "hot-pluggable memory");
}

absl::Status DeviceSet::ReplaceDisk(const std::string& id, const std::filesystem::path& path) {
  const size_t index = [&] {
    const MutexLock lock(mutex_);
    return std::ranges::find(disk_configs_, id, &DiskConfig::id) - disk_configs_.begin();
  }();
  BlockDevice* disk = index < disks_.size() ? disks_[index].get() : nullptr;
  const std::string what = "a disk " + Quote(id);
  std::shared_ptr<const DiskImage> old_image;
  RETURN_IF_ERROR(On(disk, what, [&] {
    old_image = disk->image();
    return absl::OkStatus();
  }));
  // On this thread, since a device's may be confined.
  ASSIGN_OR_RETURN(std::unique_ptr<DiskImage> image, old_image->Reopen(path));
  return On(disk, what, [&] {
    disk->Replace(std::move(image));
    const MutexLock lock(mutex_);
    disk_configs_[index].path = path;
    return absl::OkStatus();
  });
}

void DeviceSet::AddStats(MachineStats& stats) const {
  const MutexLock lock(mutex_);
  for (size_t i = 0; i < disks_.size(); ++i) stats.disks[disk_configs_[i].id] = disks_[i]->stats();
}

void DeviceSet::Describe(MachineConfig& config) const {
  const MutexLock lock(mutex_);
  config.disks = disk_configs_;
  config.balloon = balloon_config_;
}

}  // namespace kvmcore
