// Serves a `VirtioDevice`'s queues on a thread of its own. That thread owns the device and its
// queues, so they need no lock. Thread-safe.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "base/mailbox.h"
#include "devices/virtio/discard.h"
#include "devices/virtio/queue.h"
#include "devices/virtio/queue_service.h"
#include "devices/virtio/ring_lender.h"

namespace kvmcore::virtio {

// What a device runs in. All of it outlives the device.
struct Environment {
  GuestMemory& memory;
  Pager* pager = nullptr;
  ManagedMemory managed = ManagedMemory::Of(pager);
  std::function<void(const absl::Status&)> on_failure = {};
};

class Runner final : public QueueService, private RingLender {
 public:
  static absl::StatusOr<std::unique_ptr<Runner>> Start(std::shared_ptr<VirtioDevice> device,
                                                       const Environment& environment);
  ~Runner() override;

  // Runs `task` on the device's thread, between turns, and waits for it.
  void Call(const std::function<void()>& task) { mailbox_.Call(thread_, task); }
  // The same, without waiting.
  void Post(std::function<void()> task) { mailbox_.Post(std::move(task)); }

  DeviceStats stats() const { return counters_.stats(); }

  void Connect(Listener& listener) override { listener_ = &listener; }
  const VirtioIdentity& identity() const override { return identity_; }
  // One serves every queue, since a look at an idle queue costs less than telling them apart.
  const Event& doorbell() const override { return doorbell_; }
  void Resume() override;
  std::string Config() override;
  void WriteConfig(uint64_t offset, std::span<const std::byte> bytes) override;
  void Activate(uint64_t features, std::span<const QueueState> queues) override;
  void StopQueue(size_t queue) override;
  void Reset() override;
  void AllowDma(bool allowed) override;
  void Suspend() override;
  void Save(State& state) override;
  absl::Status Restore(const std::string& device_state) override;

 private:
  Runner(std::shared_ptr<VirtioDevice> device, Environment environment)
      : device_(std::move(device)), environment_(std::move(environment)) {}

  // The rest are for the device's thread.

  VirtioQueue& queue(size_t index) override { return queues_.at(index); }
  uint64_t features() const override { return features_; }
  void NotifyConfigChange() override { listener_->OnConfigChange(); }
  absl::Status Discard(GuestRange range) override;
  void Fail(const absl::Status& why) override;
  const QueueState& ring(size_t queue) const override { return queues_.at(queue).state(); }
  void Interrupt(size_t queue) override;

  bool is_active() const { return !queues_.empty(); }
  bool is_serving() const { return is_active() && dma_allowed_ && !suspended_ && !failed_; }
  void Run();
  // Lets the device do what it can. Returns whether it should have another turn without waiting.
  bool Turn();
  void AddQueue(const QueueState& state);
  void Drain();
  void ForgetDriver();

  const std::shared_ptr<VirtioDevice> device_;
  const VirtioIdentity identity_ = device_->Identify();
  const Environment environment_;
  const Event doorbell_;
  Mailbox mailbox_;
  Listener* listener_ = nullptr;

  Counters counters_;
  uint64_t features_ = 0;
  std::deque<Queue> queues_;
  bool dma_allowed_ = true;
  bool suspended_ = false;
  bool failed_ = false;
  bool closing_ = false;
  std::jthread thread_;
};

}  // namespace kvmcore::virtio
