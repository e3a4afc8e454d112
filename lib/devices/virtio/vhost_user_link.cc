#include "devices/virtio/vhost_user_link.h"

#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/socket.h>

#include <array>
#include <vector>

#include "base/bits.h"
#include "base/unix_socket.h"

namespace kvmcore {

enum class VhostUserLink::Request : uint32_t {  // NOLINT(performance-enum-size)
  kGetFeatures = 1,
  kSetFeatures = 2,
  kSetOwner = 3,
  kSetMemTable = 5,
  kSetVringNum = 8,
  kSetVringAddr = 9,
  kSetVringBase = 10,
  kGetVringBase = 11,
  kSetVringKick = 12,
  kSetVringCall = 13,
  kGetProtocolFeatures = 15,
  kSetProtocolFeatures = 16,
  kGetQueueNum = 17,
  kSetVringEnable = 18,
  kGetConfig = 24,
};

namespace {

struct MessageHeader {
  uint32_t request;
  uint32_t flags;
  uint32_t size;
};

constexpr uint32_t kProtocolVersion = 1;
constexpr uint32_t kNeedsReply = 1 << 3;

constexpr uint64_t kHasProtocolFeatures = 1 << 30;  // Among the device's features.
constexpr uint64_t kProtocolQueues = 1 << 0;
constexpr uint64_t kProtocolAcknowledges = 1 << 3;
constexpr uint64_t kProtocolConfig = 1 << 9;

constexpr int kReplySeconds = 10;

struct RingNumber {
  uint32_t index;
  uint32_t number;
};

struct RingAddresses {
  uint32_t index;
  uint32_t flags;
  uint64_t descriptors;
  uint64_t used;
  uint64_t available;
  uint64_t log;
};

struct MemoryRegion {
  uint64_t guest_address;
  uint64_t size;
  uint64_t our_address;
  uint64_t file_offset;
};

// The protocol names a ring by where we have it.
absl::StatusOr<uint64_t> OurAddressOf(const GuestMemory& memory, uint64_t address, uint64_t size) {
  const std::span<const std::byte> bytes = memory.View().Translate(GuestAddress(address));
  if (bytes.size() < size)
    return OutOfRange("a ring at {:#x} is outside the guest's memory", address);
  return AddressOf(bytes.data()).value();
}

}  // namespace

void VhostUserLink::Declare(confine::Needs& needs) {
  needs.to_set_up.Allow(SCMP_SYS(socket), {{.index = 0, .value = AF_UNIX}});
  needs.to_set_up.Allow({SCMP_SYS(connect)});
  needs.to_set_up.AllowEach(SCMP_SYS(fcntl), 1, {F_ADD_SEALS});
  needs.to_run.Allow({SCMP_SYS(sendmsg)});
}

absl::StatusOr<std::unique_ptr<VhostUserLink>> VhostUserLink::Connect(
    const std::filesystem::path& socket) {
  ASSIGN_OR_RETURN(Fd connection, ConnectTo(socket));
  return Adopt(std::move(connection), "the vhost-user backend at " + Quote(socket.native()));
}

absl::StatusOr<std::unique_ptr<VhostUserLink>> VhostUserLink::Adopt(Fd socket, std::string name) {
  std::unique_ptr<VhostUserLink> link(new VhostUserLink(std::move(socket), std::move(name)));
  RETURN_IF_ERROR(link->Negotiate());
  return link;
}

absl::Status VhostUserLink::Negotiate() {
  using enum Request;
  // Our transports offer these to every driver.
  constexpr uint64_t kNeeded =
      kHasProtocolFeatures | virtio::kVersion1 | virtio::kIndirectDescriptors | virtio::kEventIndex;
  RETURN_IF_ERROR(Ask(kGetFeatures, {}, WritableBytesOf(features_)));
  if ((features_ & kNeeded) != kNeeded) {
    return FailedPrecondition(
        "{} lacks virtio 1, indirect descriptors, event indexes or protocol features", name_);
  }

  uint64_t protocol = 0;
  RETURN_IF_ERROR(Ask(kGetProtocolFeatures, {}, WritableBytesOf(protocol)));
  protocol &= kProtocolQueues | kProtocolAcknowledges | kProtocolConfig;
  RETURN_IF_ERROR(Tell(kSetProtocolFeatures, BytesOf(protocol)));
  acknowledges_ = (protocol & kProtocolAcknowledges) != 0;
  has_config_ = (protocol & kProtocolConfig) != 0;

  if (protocol & kProtocolQueues)
    RETURN_IF_ERROR(Ask(kGetQueueNum, {}, WritableBytesOf(max_queues_)));
  return Tell(kSetOwner, {});
}

absl::Status VhostUserLink::ReadConfig(std::span<std::byte> config) const {
  if (!has_config_) return FailedPrecondition("{} has no configuration space", name_);
  const std::array<uint32_t, 3> offset_size_and_flags = {0, static_cast<uint32_t>(config.size()),
                                                         0};
  std::vector<std::byte> payload(sizeof(offset_size_and_flags) + config.size());
  std::ranges::copy(BytesOf(offset_size_and_flags), payload.begin());
  RETURN_IF_ERROR(Ask(Request::kGetConfig, payload, payload));
  std::ranges::copy(std::span(payload).last(config.size()), config.begin());
  return absl::OkStatus();
}

absl::Status VhostUserLink::SetFeatures(uint64_t accepted) const {
  return Tell(Request::kSetFeatures, BytesOf(accepted | kHasProtocolFeatures));
}

absl::Status VhostUserLink::ShareMemory(const GuestMemory& memory) const {
  std::string regions;
  std::vector<int> fds;
  memory.View().ForEachSlot([&](const Slot& slot) {
    if (slot.host.fd() < 0) return;
    regions += StringOf(MemoryRegion{.guest_address = slot.address.value(),
                                     .size = slot.host.size(),
                                     .our_address = slot.host.range().start.value(),
                                     .file_offset = slot.host.offset()});
    fds.push_back(slot.host.fd());
  });
  const std::string table = StringOf(uint64_t{fds.size()}) + regions;
  return Tell(Request::kSetMemTable, std::as_bytes(std::span(table)), fds);
}

absl::Status VhostUserLink::StartRing(const Ring& ring, const virtio::QueueState& place,
                                      const GuestMemory& memory) const {
  using enum Request;
  if (!std::has_single_bit(place.size) || place.size > virtio::kMaxQueueSize) {
    return InvalidArgument("a queue cannot have {} entries", place.size);
  }
  RingAddresses addresses{};
  addresses.index = ring.index;
  const uint64_t entries = place.size;
  ASSIGN_OR_RETURN(addresses.descriptors, OurAddressOf(memory, place.descriptors, 16 * entries));
  ASSIGN_OR_RETURN(addresses.available, OurAddressOf(memory, place.available, 6 + 2 * entries));
  ASSIGN_OR_RETURN(addresses.used, OurAddressOf(memory, place.used, 6 + 8 * entries));

  const auto tell_number = [&](Request request, uint32_t number) {
    return Tell(request, BytesOf(RingNumber{.index = ring.index, .number = number}));
  };
  const auto tell_event = [&](Request request, const Event& event) {
    return Tell(request, BytesOf(uint64_t{ring.index}), std::array{event.fd()});
  };
  RETURN_IF_ERROR(tell_number(kSetVringNum, place.size));
  RETURN_IF_ERROR(tell_number(kSetVringBase, ring.position));
  RETURN_IF_ERROR(Tell(kSetVringAddr, BytesOf(addresses)));
  RETURN_IF_ERROR(tell_event(kSetVringCall, ring.call));
  RETURN_IF_ERROR(tell_event(kSetVringKick, ring.kick));
  return tell_number(kSetVringEnable, 1);
}

absl::Status VhostUserLink::StopRing(Ring& ring) const {
  RingNumber state = {.index = ring.index, .number = 0};
  RETURN_IF_ERROR(Ask(Request::kGetVringBase, BytesOf(state), WritableBytesOf(state)));
  ring.position = state.number;
  return absl::OkStatus();
}

absl::Status VhostUserLink::Ask(Request request, std::span<const std::byte> payload,
                                std::span<std::byte> reply) const {
  RETURN_IF_ERROR(Send(request, 0, payload, {}));
  return AwaitReply(request, reply);
}

absl::Status VhostUserLink::Tell(Request request, std::span<const std::byte> payload,
                                 std::span<const int> fds) const {
  RETURN_IF_ERROR(Send(request, acknowledges_ ? kNeedsReply : 0, payload, fds));
  uint64_t error = 0;
  if (acknowledges_) RETURN_IF_ERROR(AwaitReply(request, WritableBytesOf(error)));
  if (error == 0) return absl::OkStatus();
  return FailedPrecondition("{} refused request {}", name_, static_cast<uint32_t>(request));
}

absl::Status VhostUserLink::Send(Request request, uint32_t flags,
                                 std::span<const std::byte> payload,
                                 std::span<const int> fds) const {
  std::string message = StringOf(MessageHeader{.request = static_cast<uint32_t>(request),
                                               .flags = kProtocolVersion | flags,
                                               .size = static_cast<uint32_t>(payload.size())});
  message.append(reinterpret_cast<const char*>(payload.data()), payload.size());
  return SendWithDescriptors(socket_, name_, message, fds);
}

absl::Status VhostUserLink::AwaitReply(Request request, std::span<std::byte> reply) const {
  MessageHeader header{};
  RETURN_IF_ERROR(Receive(WritableBytesOf(header)));
  if (header.request != static_cast<uint32_t>(request) || header.size != reply.size()) {
    return FailedPrecondition("{} gave a wrong answer to request {}", name_,
                              static_cast<uint32_t>(request));
  }
  return Receive(reply);
}

absl::Status VhostUserLink::Receive(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    pollfd ready = {.fd = fd(), .events = POLLIN, .revents = 0};
    if (TEMP_FAILURE_RETRY(poll(&ready, 1, kReplySeconds * 1000)) != 1) {
      return FailedPrecondition("{} did not answer in {} seconds; does it have another client?",
                                name_, kReplySeconds);
    }
    const ssize_t count = read(fd(), bytes.data(), bytes.size());
    if (count <= 0) return FailedPrecondition("{} has gone", name_);
    bytes = bytes.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace kvmcore
