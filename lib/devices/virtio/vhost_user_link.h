// The front end of the vhost-user protocol, as QEMU's docs/interop/vhost-user.rst gives it: a
// socket over which another process is lent the guest's memory and a device's rings. For one
// thread.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "base/event.h"
#include "confine/needs.h"
#include "devices/virtio/state.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

class VhostUserLink {
 public:
  static void Declare(confine::Needs& needs);
  static absl::StatusOr<std::unique_ptr<VhostUserLink>> Connect(
      const std::filesystem::path& socket);
  static absl::StatusOr<std::unique_ptr<VhostUserLink>> Adopt(Fd socket, std::string name);

  const std::string& name() const { return name_; }
  int fd() const { return socket_.get(); }  // It hangs up when the backend has gone.
  uint64_t features() const { return features_; }
  uint64_t max_queues() const { return max_queues_; }

  absl::Status ReadConfig(std::span<std::byte> config) const;
  // These two precede the first `StartRing` for a driver. Only memory files are shared.
  absl::Status SetFeatures(uint64_t accepted) const;
  absl::Status ShareMemory(const GuestMemory& memory) const;

  struct Ring {
    uint32_t index;
    uint16_t position = 0;  // In the available ring.
    Event kick = {};        // We signal this one, and the backend the other.
    Event call = {};
  };
  absl::Status StartRing(const Ring& ring, const virtio::QueueState& place,
                         const GuestMemory& memory) const;
  // Brings its position up to date.
  absl::Status StopRing(Ring& ring) const;

 private:
  enum class Request : uint32_t;  // NOLINT(performance-enum-size)

  VhostUserLink(Fd socket, std::string name) : socket_(std::move(socket)), name_(std::move(name)) {}

  absl::Status Negotiate();
  absl::Status Send(Request request, uint32_t flags, std::span<const std::byte> payload,
                    std::span<const int> fds) const;
  absl::Status Receive(std::span<std::byte> bytes) const;
  absl::Status AwaitReply(Request request, std::span<std::byte> reply) const;
  // For a request that has a reply of its own, and for one that has none.
  absl::Status Ask(Request request, std::span<const std::byte> payload,
                   std::span<std::byte> reply) const;
  absl::Status Tell(Request request, std::span<const std::byte> payload,
                    std::span<const int> fds = {}) const;

  const Fd socket_;
  const std::string name_;
  uint64_t features_ = 0;
  uint64_t max_queues_ = 1;
  bool acknowledges_ = false;
  bool has_config_ = false;
};

}  // namespace kvmcore
