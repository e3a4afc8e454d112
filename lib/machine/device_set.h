// A machine's virtio devices, and their places on its board. It knows no kind of device.
#pragma once

#include <memory>
#include <vector>

#include "arch/arch.h"
#include "base/mutex.h"
#include "devices/built_in_device.h"
#include "devices/virtio/mmio_transport.h"
#include "devices/virtio/pci_transport.h"
#include "devices/virtio/runner.h"
#include "machine/blueprint.h"
#include "machine/saved_state.h"

namespace kvmcore {

class DeviceSet {
 public:
  using Opened = std::map<DeviceKey, std::shared_ptr<BuiltInDevice>>;

  // Takes the host's files and sockets, but for the devices that are `opened` already. Needs no
  // KVM, and starts no thread.
  static absl::StatusOr<std::unique_ptr<DeviceSet>> Open(const Blueprint& blueprint,
                                                         const Opened& opened = {});

  // Those that the guest cannot find by itself.
  size_t mmio_devices() const { return transport_ == Transport::kMmio ? members_.size() : 0; }
  uint64_t max_pinned_bytes() const;
  // The name of a device that lets another process map the guest's memory, if there is one.
  std::optional<std::string> sharer_of_memory() const;

  // Starts their threads. `board` is not to be run once the set is gone.
  absl::Status Plug(arch::Board& board, const virtio::Environment& environment,
                    const Surroundings& surroundings);
  // Runs `task` on each one's thread, until the first error.
  absl::Status OnEachThread(absl::FunctionRef<absl::Status()> task);

  // Finishes the requests in flight. None then touches guest memory or interrupts until `Resume`,
  // which does not wait.
  void Suspend();
  void Resume();
  // Has each put on the host's disks what it has written so far.
  absl::Status PrepareToSave();
  // While they are suspended.
  std::vector<DeviceState> Save();
  // Whether these are the states of such devices. `Restore` checks that too.
  absl::Status CheckCouldRestore(std::span<const DeviceState> states) const;
  // Before the guest has run. Leaves them suspended.
  absl::Status Restore(std::span<const DeviceState> states);
  // After that, for a guest that has come from another host. It does not wait.
  void NoteArrival();

  // The rest are thread-safe.

  // As `MachineStats::devices`.
  std::map<std::string, DeviceStats> stats() const;

  absl::Status SetRateLimit(Traffic traffic, const std::string& id, const RateLimit& limit);

  // Lists the built-in devices as they are now.
  void Describe(GuestShape& shape, DeviceBindings& bindings) const;

  // Runs `task` on the thread of the `Device` with that id. If there is none, the error says that
  // the machine lacks `what`.
  template <typename Device>
  absl::Status With(const std::string& id, std::string_view what,
                    absl::FunctionRef<absl::Status(Device&)> task) {
    for (Member& member : members_) {
      auto* device = dynamic_cast<Device*>(member.built_in);
      if (device == nullptr || member.key.id != id) continue;
      return Change(member, [&] { return task(*device); });
    }
    return FailedPrecondition("the machine was made without {}", what);
  }

  // Visits each `Device` and its id, on this thread.
  template <typename Device>
  void ForEach(absl::FunctionRef<void(const std::string&, const Device&)> visit) const {
    for (const Member& member : members_) {
      const auto* device = dynamic_cast<const Device*>(member.built_in);
      if (device != nullptr) visit(member.key.id, *device);
    }
  }

 private:
  struct Member {
    virtio::Controller& controller() const { return pci ? pci->controller() : mmio->controller(); }
    // Runs `task` on the device's thread.
    absl::Status Call(absl::FunctionRef<absl::Status()> task) const;

    std::shared_ptr<VirtioDevice> device;
    // These three are empty for an embedder's device.
    BuiltInDevice* built_in = nullptr;
    DeviceKey key = {};
    DeviceRecord record = {};  // Guarded by `mutex_`.

    // Once it is plugged in it has one of the two transports, which owns the runner.
    virtio::Runner* runner = nullptr;
    std::unique_ptr<virtio::PciTransport> pci = {};
    std::unique_ptr<virtio::MmioTransport> mmio = {};
  };

  explicit DeviceSet(Transport transport) : transport_(transport) {}

  absl::Status AddBuiltIn(const DeviceKey& key, const DeviceRecord& record, const Opened& opened);
  absl::Status AddEmbedders(const std::shared_ptr<VirtioDevice>& device);
  absl::Status Connect(size_t index, std::unique_ptr<virtio::Runner> runner, arch::Board& board);
  // Runs `task` on the device's thread, and then brings its record up to date.
  absl::Status Change(Member& member, absl::FunctionRef<absl::Status()> task);

  const Transport transport_;
  mutable Mutex mutex_;
  std::vector<Member> members_;
};

}  // namespace kvmcore
