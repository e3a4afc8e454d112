// Runs one device on a thread of its own. That thread owns the device, its queues and its
// registers, so they need no lock: a vCPU that touches a register waits for it. Thread-safe.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "base/event.h"
#include "base/mailbox.h"
#include "devices/virtio/queue.h"
#include "devices/virtio/registers.h"

namespace kvmcore::virtio {

// What a device runs in. All of it outlives the device.
struct Environment {
  GuestMemory& memory;
  Pager* pager = nullptr;
  std::function<void(const absl::Status&)> on_failure = {};
};

class Runner final : VirtioHost {
 public:
  // Called on the device's thread, with the MSI-X vector that the driver chose.
  using Interrupt = std::function<void(uint16_t vector)>;

  static absl::StatusOr<std::unique_ptr<Runner>> Start(std::shared_ptr<VirtioDevice> device,
                                                       const Environment& environment,
                                                       Interrupt interrupt);
  ~Runner();

  const VirtioIdentity& identity() const { return identity_; }
  // One serves every queue, since a look at an idle queue costs less than telling them apart.
  const Event& doorbell() const { return doorbell_; }
  std::atomic<uint8_t>& interrupt_status() { return interrupt_status_; }

  // An access that is not exactly one of `layout` reads zeros and writes nothing.
  void Read(std::span<const RegisterSlot> layout, uint64_t offset, std::span<std::byte> data);
  void Write(std::span<const RegisterSlot> layout, uint64_t offset,
             std::span<const std::byte> data);
  void ReadConfig(uint64_t offset, std::span<std::byte> data);
  void WriteConfig(uint64_t offset, std::span<const std::byte> data);

  // Runs `task` on the device's thread, between turns, and waits for it.
  void Call(const std::function<void()>& task) { mailbox_.Call(thread_, task); }

  // The same, without waiting.
  void Post(std::function<void()> task) { mailbox_.Post(std::move(task)); }

  // PCI's Bus Master Enable, which Linux clears before it starts another kernel.
  void AllowDma(bool allowed);

  // Finishes the requests in flight, and then touches no guest memory until `Resume`.
  State Suspend();
  void Resume();  // Does not wait.
  // For a device that the guest has not used yet. Leaves it suspended.
  absl::Status Restore(const State& state);

 private:
  Runner(std::shared_ptr<VirtioDevice> device, Environment environment, Interrupt interrupt);

  VirtioQueue& queue(size_t index) override { return queues_.at(index); }
  uint64_t features() const override { return state_.driver_features; }
  void NotifyConfigChange() override;
  absl::Status Discard(GuestRange range) override;
  void Fail(const absl::Status& why) override;

  bool serving() const {
    return !queues_.empty() && dma_allowed_ && !suspended_ && !(state_.status & kNeedsReset);
  }
  void Run();
  bool Turn();
  void Activate();
  void Drain();
  void Reset();
  void Raise(uint8_t cause, uint16_t vector);

  const std::shared_ptr<VirtioDevice> device_;
  const VirtioIdentity identity_ = device_->Identify();
  const uint64_t offered_ = identity_.features | kVersion1 | kIndirectDescriptors | kEventIndex;
  const Environment environment_;
  const Interrupt interrupt_;
  const Event doorbell_;
  Mailbox mailbox_;
  std::atomic<uint8_t> interrupt_status_ = 0;

  State state_;
  std::deque<Queue> queues_;  // Empty unless the device is active.
  bool dma_allowed_ = true;
  bool suspended_ = false;
  bool closing_ = false;
  std::jthread thread_;
};

}  // namespace kvmcore::virtio
