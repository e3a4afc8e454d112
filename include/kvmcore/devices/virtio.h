// A virtio 1.2 device of your own, for `MachineConfig::devices`. kvmcore supplies the transport,
// the rings and the interrupts. Each device has a thread, and everything here happens on it.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "kvmcore/base/address.h"
#include "kvmcore/base/poller.h"
#include "kvmcore/memory/pin.h"

namespace kvmcore {

namespace virtio {
class Queue;
}  // namespace virtio

// One request: bytes that the driver offers, then room for the answer. Both are pinned and present,
// so the kernel can use them too. The guest may change them at any time: copy before you check.
class VirtioChain {
 public:
  // The two parts, and the bytes in each.
  std::span<const iovec> readable() const { return BuffersOf(readable_); }
  std::span<const iovec> writable() const { return BuffersOf(writable_); }
  uint32_t readable_size() const { return readable_size_; }
  uint32_t writable_size() const { return writable_size_; }

  // These copy as much as there is from `offset` on, and return how much.
  size_t Read(uint64_t offset, std::span<std::byte> bytes) const;
  size_t Write(uint64_t offset, std::span<const std::byte> bytes) const;

 private:
  friend class virtio::Queue;
  explicit VirtioChain(uint16_t head) : head_(head) {}

  static std::span<const iovec> BuffersOf(const std::optional<Pin>& pin) {
    return pin ? pin->buffers() : std::span<const iovec>();
  }

  std::optional<Pin> readable_;
  std::optional<Pin> writable_;
  uint32_t readable_size_ = 0;
  uint32_t writable_size_ = 0;
  uint32_t pinned_bytes_ = 0;  // In whole frames.
  uint16_t head_;
};

// One of a device's queues.
class VirtioQueue {
 public:
  // The next request, if one is ready. If one becomes ready later, `Serve` is called again.
  virtual std::optional<VirtioChain> Pop() = 0;
  // The same for buffers whose contents do not matter. They go in `ranges`, and are not fetched.
  virtual std::optional<VirtioChain> PopRanges(std::vector<GuestRange>& ranges) = 0;
  // How many requests the driver has offered that have not been popped; nothing while the ring is
  // being paged in. If that changes, `Serve` is called again.
  virtual std::optional<size_t> Backlog() { return std::nullopt; }
  // Undoes the latest `Pop`.
  virtual void PutBack(VirtioChain chain) = 0;

  // Answers a request, in any order. The driver hears of it when `Serve` returns, or on `Publish`.
  virtual void Push(VirtioChain chain, uint32_t written) = 0;
  virtual void Publish() = 0;

  // The most requests that there can be at once.
  virtual uint16_t size() const = 0;

 protected:
  ~VirtioQueue() = default;
};

// What a device can use from `Activate` until `Reset`.
class VirtioHost {
 public:
  // `index` is below `VirtioIdentity::queues`.
  virtual VirtioQueue& queue(size_t index) = 0;
  // Those that the driver accepted.
  virtual uint64_t features() const = 0;
  // Tells the driver to read `Config` again.
  virtual void NotifyConfigChange() = 0;
  // Gives the host's memory back for the whole pages in `range`, whose contents are then lost.
  virtual absl::Status Discard(GuestRange range) = 0;
  // For a driver that breaks the rules. The device rests until it is reset.
  virtual void Fail(const absl::Status& why) = 0;

 protected:
  ~VirtioHost() = default;
};

// What a device tells its driver that it is.
struct VirtioIdentity {
  std::string name;       // For messages.
  uint16_t type = 0;      // The specification's Device ID, up to 63.
  uint16_t queues = 1;    // Up to 64.
  uint64_t features = 0;  // The device's own, bits 0 to 23.
};

// Implement this. Only `Identify` and `Serve` are needed.
class VirtioDevice {
 public:
  virtual ~VirtioDevice() = default;

  // Always the same. This alone is also called on the thread that makes the machine.
  virtual VirtioIdentity Identify() const = 0;
  // Does all that can be done now, in every queue. Called after anything has happened.
  virtual void Serve(VirtioHost& host) = 0;
  // Says what else to wait for, before each wait of an active device.
  virtual void Watch(Poller& /*poller*/) {}

  // The configuration space, of up to 256 bytes. A write lies within it.
  virtual std::string Config() const { return {}; }
  virtual void WriteConfig(size_t /*offset*/, std::span<const std::byte> /*bytes*/) {}

  // The driver is ready, and its features are settled.
  virtual void Activate(VirtioHost& /*host*/) {}
  // Ends the device's use of guest memory, waiting if it must. A chain that it still holds at a
  // save is popped again in the restored machine, and so is served twice.
  virtual void Drain(VirtioHost& /*host*/) {}
  // Forgets the driver and drops its chains, on a reset or a failure. Follows `Drain`.
  virtual void Reset() {}

  // What a drained device needs to go on, beside its rings. `Restore` precedes `Activate`, and its
  // argument is not to be trusted.
  virtual std::string Save() const { return {}; }
  virtual absl::Status Restore(const std::string& /*saved*/) { return absl::OkStatus(); }
};

}  // namespace kvmcore
