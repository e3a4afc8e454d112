#include "machine/device_set.h"

#include "machine/device_kinds.h"

namespace kvmcore {
namespace {

absl::Status CheckRoom(Transport transport, size_t devices) {
  const bool on_pci = transport == Transport::kPci;
  const size_t room = on_pci ? pci::RootBus::kMaxFunctions : arch::MaxMmioDevices();
  if (devices <= room) return absl::OkStatus();
  return OutOfRange("a machine has at most {} devices on {}, not {}", room, on_pci ? "PCI" : "MMIO",
                    devices);
}

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceSet>> DeviceSet::Open(const Blueprint& blueprint,
                                                           const Opened& opened) {
  const GuestShape& shape = blueprint.shape;
  const HostBindings& host = blueprint.host;
  RETURN_IF_ERROR(CheckRoom(shape.transport, shape.devices.size() + host.embedders_devices.size()));

  std::unique_ptr<DeviceSet> set(new DeviceSet(shape.transport));
  for (const DeviceShape& device : shape.devices) {
    RETURN_IF_ERROR(set->AddBuiltIn(device.key, RecordOf(device, host.devices), opened));
  }
  for (const auto& device : host.embedders_devices) RETURN_IF_ERROR(set->AddEmbedders(device));
  return set;
}

absl::Status DeviceSet::AddBuiltIn(const DeviceKey& key, const DeviceRecord& record,
                                   const Opened& opened) {
  ASSIGN_OR_RETURN(const ListedKind* kind, FindKind(key.kind));
  ASSIGN_OR_RETURN(const std::shared_ptr<BuiltInDevice> device,
                   opened.contains(key) ? opened.at(key) : kind->Open(record));
  members_.push_back({.device = device, .built_in = device.get(), .key = key, .record = record});
  return absl::OkStatus();
}

absl::Status DeviceSet::AddEmbedders(const std::shared_ptr<VirtioDevice>& device) {
  if (!device || std::ranges::count(members_, device, &Member::device) != 0) {
    return InvalidArgument("one of the devices is null, or is given twice");
  }
  members_.push_back({.device = device});
  return absl::OkStatus();
}

std::optional<std::string> DeviceSet::sharer_of_memory() const {
  for (const Member& member : members_) {
    if (SharesMemory(member.device)) return member.device->Identify().name;
  }
  return std::nullopt;
}

uint64_t DeviceSet::max_pinned_bytes() const {
  uint64_t queues = 0;
  for (const Member& member : members_) queues += member.device->Identify().queues;
  return queues * virtio::kMaxPinnedByQueue;
}

absl::Status DeviceSet::Plug(arch::Board& board, const virtio::Environment& environment,
                             const Surroundings& surroundings) {
  GuestAddress next_memory = surroundings.device_memory;
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    if (BuiltInDevice* ours = AsBuiltIn(member.device)) {
      RETURN_IF_ERROR(ours->AddSlots(environment.memory, next_memory));
      ours->OnPlugged(surroundings);
    }
    ASSIGN_OR_RETURN(auto runner, virtio::Runner::Start(member.device, environment));
    member.runner = runner.get();
    RETURN_IF_ERROR(Connect(i, std::move(runner), board));
  }
  return absl::OkStatus();
}

absl::Status DeviceSet::Connect(size_t index, std::unique_ptr<virtio::Runner> runner,
                                arch::Board& board) {
  Member& member = members_[index];
  if (transport_ == Transport::kPci) {
    const pci::Place place = board.pci->NextPlace();
    ASSIGN_OR_RETURN(member.pci,
                     virtio::PciTransport::Create(std::move(runner), *board.wiring, place));
    board.pci->Add(*member.pci);
    return absl::OkStatus();
  }
  const virtio::MmioPlace place = arch::MmioPlaceOf(index);
  ASSIGN_OR_RETURN(member.mmio,
                   virtio::MmioTransport::Create(std::move(runner), *board.wiring, place));
  return board.mmio.Add(place.base.value(), virtio::MmioPlace::kWindowSize, *member.mmio);
}

absl::Status DeviceSet::Member::Call(absl::FunctionRef<absl::Status()> task) const {
  absl::Status status;
  runner->Call([&] { status = task(); });
  return status;
}

absl::Status DeviceSet::OnEachThread(absl::FunctionRef<absl::Status()> task) {
  for (const Member& member : members_) RETURN_IF_ERROR(member.Call(task));
  return absl::OkStatus();
}

absl::Status DeviceSet::Change(Member& member, absl::FunctionRef<absl::Status()> task) {
  return member.Call([&] {
    RETURN_IF_ERROR(task());
    const MutexLock lock(mutex_);
    member.built_in->Describe(member.record);
    return absl::OkStatus();
  });
}

absl::Status DeviceSet::SetRateLimit(Traffic traffic, const std::string& id,
                                     const RateLimit& limit) {
  RETURN_IF_ERROR(CheckRateLimit(limit));
  for (Member& member : members_) {
    if (member.built_in == nullptr || member.key.id != id) continue;
    RateLimiter* limiter = member.built_in->limiter(traffic);
    if (limiter == nullptr) continue;
    return Change(member, [&] {
      limiter->Set(limit);
      return absl::OkStatus();
    });
  }
  return FailedPrecondition("the machine has no device {} that can take such a rate limit",
                            Quote(id));
}

void DeviceSet::Describe(GuestShape& shape, DeviceBindings& bindings) const {
  const MutexLock lock(mutex_);
  shape.devices.clear();
  for (const Member& member : members_) {
    if (member.built_in == nullptr) continue;
    shape.devices.push_back({.key = member.key, .settings = member.record.shape});
    bindings[member.key] = member.record.binding;
  }
}

std::map<std::string, DeviceStats> DeviceSet::stats() const {
  std::map<std::string, DeviceStats> stats;
  size_t embedders = 0;
  for (const Member& member : members_) {
    std::string name = member.key.kind;
    if (member.built_in == nullptr) name = fmt::format("own/{}", embedders++);
    if (!member.key.id.empty()) name += "/" + member.key.id;
    stats[name] = member.runner->stats();
    if (member.built_in != nullptr) stats[name].counts = member.built_in->counts();
  }
  return stats;
}

void DeviceSet::Suspend() {
  for (const Member& member : members_) member.runner->Suspend();
}

absl::Status DeviceSet::PrepareToSave() {
  for (const Member& member : members_) {
    if (member.built_in == nullptr) continue;
    RETURN_IF_ERROR(member.Call([&] { return member.built_in->PrepareToSave(); }));
  }
  return absl::OkStatus();
}

void DeviceSet::Resume() {
  for (const Member& member : members_) {
    member.runner->Resume();
    if (BuiltInDevice* device = member.built_in)
      member.runner->Post([device] { device->OnResume(); });
  }
}

void DeviceSet::NoteArrival() {
  for (const Member& member : members_) {
    if (BuiltInDevice* device = member.built_in)
      member.runner->Post([device] { device->OnArrival(); });
  }
}

std::vector<DeviceState> DeviceSet::Save() {
  std::vector<DeviceState> states;
  for (const Member& member : members_) {
    DeviceState state = {.type = member.runner->identity().type,
                         .virtio = member.controller().Save()};
    if (member.pci) state.pci = member.pci->Save();
    states.push_back(std::move(state));
  }
  return states;
}

absl::Status DeviceSet::CheckCouldRestore(std::span<const DeviceState> states) const {
  const auto is_of_its_type = [](const DeviceState& state, const Member& member) {
    return state.type == member.runner->identity().type;
  };
  if (!std::ranges::equal(states, members_, is_of_its_type)) {
    return InvalidArgument(
        "the snapshot has other devices; give those of your own again, in order");
  }
  for (size_t i = 0; i < states.size(); ++i) {
    RETURN_IF_ERROR(members_[i].controller().CheckCouldRestore(states[i].virtio));
  }
  return absl::OkStatus();
}

absl::Status DeviceSet::Restore(std::span<const DeviceState> states) {
  RETURN_IF_ERROR(CheckCouldRestore(states));
  for (size_t i = 0; i < states.size(); ++i) {
    const Member& member = members_[i];
    if (member.pci) RETURN_IF_ERROR(member.pci->Restore(states[i].pci));
    RETURN_IF_ERROR(member.controller().Restore(states[i].virtio));
  }
  return absl::OkStatus();
}

}  // namespace kvmcore
