// A mock guest for one virtio device. It finds and sets up the device through a transport's
// registers, as a real driver does, and needs no KVM.
#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "devices/virtio/mmio_transport.h"
#include "devices/virtio/pci_transport.h"
#include "devices/virtio/runner.h"
#include "kvmcore/devices/config.h"
#include "support/driver_ring.h"
#include "support/fake_wiring.h"

namespace kvmcore {

struct DriverOptions {
  Transport transport = Transport::kPci;
  uint64_t declined_features = 0;
  uint64_t memory = 16_MiB;
  std::optional<PagerOptions> pager = {};
};

class VirtioDriver {
 public:
  static constexpr GuestRange kPciWindow = {GuestAddress(3_GiB), 1_MiB};

  explicit VirtioDriver(const std::shared_ptr<VirtioDevice>& device,
                        const DriverOptions& options = {});

  // Resets the device, and brings it up on new rings.
  void Initialize();
  // Puts `device` in the old one's place, with that one's saved state.
  void Migrate(const std::shared_ptr<VirtioDevice>& device);

  // Each begins on a page of its own.
  GuestRange Allocate(uint64_t size);
  DriverBuffer Offer(std::string_view bytes);
  DriverBuffer Room(uint64_t size) { return {Allocate(size), true}; }
  std::string Contents(GuestRange range) const;
  std::byte* Host(GuestAddress address) const { return ram_.data() + address.value(); }

  DriverRing& ring(size_t queue) { return rings_.at(queue); }
  // Adds a chain and, if the device wants that, notifies it.
  uint16_t Submit(size_t queue, const std::vector<DriverBuffer>& buffers, bool indirect = false);
  void Notify();
  // Sleeps until an interrupt comes, so a lost one fails the test.
  DriverRing::Used Await(size_t queue);
  uint32_t Call(size_t queue, const std::vector<DriverBuffer>& buffers) {
    Submit(queue, buffers);
    return Await(queue).written;
  }

  // Also waits for the device's turn to end.
  uint8_t status();
  uint64_t features() const { return features_; }
  uint64_t ReadConfig(uint64_t offset, size_t size) { return Access(config_ + offset, size); }
  void WriteConfig(uint64_t offset, uint32_t value) { Access(config_ + offset, 4, value); }
  // Waits for the device to need a reset, and returns why.
  std::string AwaitFailure();

  // Reads or writes the guest's MMIO space, or the device's PCI configuration space.
  uint64_t Access(uint64_t address, size_t size, std::optional<uint64_t> value = {});
  uint64_t Pci(uint64_t offset, size_t size, std::optional<uint64_t> value = {});
  // The offset of a capability: a kind of virtio's own, or 0 for MSI-X.
  uint64_t FindCapability(uint8_t kind);

  virtio::Controller& controller() { return pci_ ? pci_->controller() : mmio_->controller(); }
  virtio::Runner& runner() { return *runner_; }
  // Suspends the device, and returns its state.
  virtio::State Save();
  GuestMemory& memory() { return memory_; }
  Pager& pager() { return *pager_; }
  FakeWiring& wiring() { return wiring_; }

 private:
  // Where a register is on each transport.
  struct Field {
    uint64_t pci;
    size_t pci_size;
    uint64_t mmio;
  };

  void Plug(const std::shared_ptr<VirtioDevice>& device);
  void SetUpPci();
  uint32_t Register(Field field, std::optional<uint64_t> value = {});

  const DriverOptions options_;
  GuestMemory memory_;
  std::unique_ptr<Pager> pager_;
  HostMemory ram_;
  uint64_t allocated_ = 0;
  FakeWiring wiring_;
  std::mutex mutex_;
  std::string failure_;
  std::deque<DriverRing> rings_;
  uint64_t features_ = 0;
  uint64_t common_ = 0;
  uint64_t notify_ = 0;
  uint64_t config_ = 0;

  Bus bus_;
  virtio::Runner* runner_ = nullptr;  // The transport owns it.
  std::optional<pci::RootBus> root_;
  std::unique_ptr<virtio::PciTransport> pci_;
  std::unique_ptr<virtio::MmioTransport> mmio_;
};

}  // namespace kvmcore
