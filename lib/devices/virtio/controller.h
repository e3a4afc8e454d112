// The part of a transport that PCI and MMIO have in common: the registers through which a driver
// sets a device up, and the interrupts that go back to it. It tells a `QueueService` what the
// driver has asked for, and touches no queue itself. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "base/mutex.h"
#include "devices/virtio/queue_service.h"
#include "devices/virtio/registers.h"

namespace kvmcore::virtio {

class Controller final : private QueueService::Listener {
 public:
  // Takes the MSI-X vector that the driver chose.
  using Interrupt = std::function<void(uint16_t vector)>;

  Controller(std::unique_ptr<QueueService> service, Interrupt interrupt);

  QueueService& service() const { return *service_; }
  std::atomic<uint8_t>& interrupt_status() { return interrupt_status_; }

  // An access that is not exactly one of `layout` reads zeros and writes nothing.
  void Read(std::span<const RegisterSlot> layout, uint64_t offset, std::span<std::byte> data);
  void Write(std::span<const RegisterSlot> layout, uint64_t offset,
             std::span<const std::byte> data);
  void ReadConfig(uint64_t offset, std::span<std::byte> data);

  // While the service is suspended.
  State Save();
  // For a device that the guest has not used yet. Leaves the service suspended.
  absl::Status Restore(const State& state);
  // Whether it has the queues and the features that this state needs.
  absl::Status CheckCouldRestore(const State& state) const;

 private:
  void OnUsedBuffers(size_t queue) override;
  void OnConfigChange() override;
  void OnFailure() override;

  State CopyOfState() const;
  void Reset();
  void Raise(uint8_t cause, uint16_t vector);

  const Interrupt interrupt_;
  const uint64_t offered_features_;
  std::atomic<uint8_t> interrupt_status_ = 0;
  // The service hears of the driver's writes in their order, so this is held while it is awaited.
  Mutex write_mutex_;
  // The service takes this one, which is therefore never held then.
  mutable Mutex mutex_;
  State state_ ABSL_GUARDED_BY(mutex_);
  const std::unique_ptr<QueueService> service_;  // Last, so stopped first.
};

}  // namespace kvmcore::virtio
