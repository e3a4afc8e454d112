#include "devices/virtio/vhost_user_device.h"

#include <poll.h>

#include <list>

#include "devices/virtio/ring_lender.h"

namespace kvmcore {
namespace {

class VhostUserDevice final : public BuiltInDevice {
 public:
  VhostUserDevice(std::unique_ptr<VhostUserLink> link, VirtioIdentity identity, std::string config)
      : link_(std::move(link)), identity_(std::move(identity)), config_(std::move(config)) {}

  VirtioIdentity Identify() const override { return identity_; }
  std::string Config() const override { return config_; }
  bool shares_memory() const override { return true; }
  void OnPlugged(const Surroundings& surroundings) override {
    memory_ = &surroundings.spare_ram.memory;
  }

  void Activate(VirtioHost& host) override {
    host_ = &virtio::RingLender::Of(host);
    for (uint32_t index = 0; index < identity_.queues; ++index) {
      if (host_->ring(index).ready) rings_.push_back({.index = index});
    }
  }

  void Serve(VirtioHost& host) override {
    const absl::Status started = is_started_ ? absl::OkStatus() : Start();
    if (!started.ok()) {
      host.Fail(started);
      return;
    }
    // A turn that an answer caused may be for a request too, since there is one doorbell for all.
    for (const VhostUserLink::Ring& ring : rings_) ring.kick.Signal();
  }

  void Watch(Poller& poller) override {
    for (const VhostUserLink::Ring& ring : rings_) {
      poller.Add(ring.call.fd(), POLLIN, [this, &ring](int) {
        if (ring.call.Clear()) host_->Interrupt(ring.index);
      });
    }
    poller.Add(link_->fd(), POLLRDHUP,
               [this](int) { host_->Fail(FailedPrecondition("it has gone")); });
  }

  void Drain(VirtioHost& host) override {
    if (!std::exchange(is_started_, false)) return;
    for (VhostUserLink::Ring& ring : rings_) {
      const absl::Status stopped = link_->StopRing(ring);
      if (stopped.ok()) continue;
      host.Fail(stopped);
      return;
    }
  }

  void Reset() override { rings_.clear(); }

 private:
  absl::Status Start() {
    is_started_ = true;
    RETURN_IF_ERROR(link_->SetFeatures(host_->features()));
    RETURN_IF_ERROR(link_->ShareMemory(*memory_));
    for (const VhostUserLink::Ring& ring : rings_) {
      RETURN_IF_ERROR(ring.kick.status());
      RETURN_IF_ERROR(ring.call.status());
      RETURN_IF_ERROR(link_->StartRing(ring, host_->ring(ring.index), *memory_));
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<VhostUserLink> link_;
  const VirtioIdentity identity_;
  const std::string config_;
  const GuestMemory* memory_ = nullptr;
  virtio::RingLender* host_ = nullptr;
  std::list<VhostUserLink::Ring> rings_;
  bool is_started_ = false;
};

}  // namespace

std::shared_ptr<BuiltInDevice> MakeVhostUserDevice(std::unique_ptr<VhostUserLink> link,
                                                   VirtioIdentity identity, std::string config) {
  return std::make_shared<VhostUserDevice>(std::move(link), std::move(identity), std::move(config));
}

}  // namespace kvmcore
