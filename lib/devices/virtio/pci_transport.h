// Virtio over PCI (4.1), with MSI-X and no interrupt pin. Thread-safe.
#pragma once

#include <memory>
#include <optional>

#include "devices/pci/config_space.h"
#include "devices/pci/msix.h"
#include "devices/pci/root_bus.h"
#include "devices/virtio/controller.h"

namespace kvmcore::virtio {

// What PCI adds to the controller's state.
struct PciState {
  pci::ConfigSpace::Bytes config;
  std::vector<pci::MsixVector> vectors;
};

class PciTransport final : public pci::Function {
 public:
  static absl::StatusOr<std::unique_ptr<PciTransport>> Create(std::unique_ptr<QueueService> service,
                                                              Wiring& wiring, pci::Place place);

  void ReadConfig(size_t offset, std::span<std::byte> data) override;
  void WriteConfig(size_t offset, std::span<const std::byte> data) override;
  std::optional<GuestAddress> bar() const override;
  void Read(uint64_t offset, std::span<std::byte> data) override;
  void Write(uint64_t offset, std::span<const std::byte> data) override;

  Controller& controller() { return controller_; }
  PciState Save() const;
  absl::Status Restore(const PciState& state);

 private:
  // An access to the BAR that the guest makes through configuration space (4.1.4.9).
  struct Proxy {
    uint64_t offset;
    size_t size;
  };

  PciTransport(std::unique_ptr<QueueService> service, Wiring& wiring, pci::Place place,
               std::vector<MsiLine> lines);

  std::optional<Proxy> ProxyAt(size_t offset, size_t size) const;
  std::optional<GuestAddress> Decoded() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Configure(size_t offset, std::span<const std::byte> data);
  const Event& doorbell() const { return controller_.service().doorbell(); }
  void RingDoorbell();

  Wiring& wiring_;
  size_t msix_capability_ = 0;
  size_t proxy_capability_ = 0;
  mutable Mutex mutex_;  // Never held while waiting for the device's thread.
  pci::ConfigSpace config_ ABSL_GUARDED_BY(mutex_);
  std::optional<GuestAddress> doorbell_bar_ ABSL_GUARDED_BY(mutex_);  // Where it is attached.
  pci::Msix msix_;
  Controller controller_;  // Last, so stopped first.
};

}  // namespace kvmcore::virtio
