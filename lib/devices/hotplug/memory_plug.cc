#include "devices/hotplug/memory_plug.h"

#include <linux/virtio_mem.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/bits.h"
#include "base/status.h"
#include "devices/virtio/discard.h"
#include "memory/internals.h"

namespace kvmcore {

absl::StatusOr<HotplugConfig> ResolveHotplug(HotplugConfig config, uint32_t max_slots) {
  constexpr uint64_t kLeast = 2_MiB;
  max_slots -= 8;  // More than a machine has of others.
  if (config.size < kLeast || config.size > kMaxMemory) {
    return InvalidArgument("hot-pluggable memory is from {} to {}, not {} bytes",
                           FormatSize(kLeast), FormatSize(kMaxMemory), config.size);
  }
  if (config.block_size != 0 &&
      (config.block_size < kLeast || !std::has_single_bit(config.block_size))) {
    return InvalidArgument("a hotplug block is a power of two from 2 MiB, not {}",
                           FormatSize(config.block_size));
  }
  if (config.slot_size == 0) {
    config.slot_size =
        std::max({kLeast, config.block_size, std::bit_ceil(DivideUp(config.size, max_slots))});
    if (config.block_size == 0) config.block_size = config.slot_size;
  }
  if (config.block_size == 0) config.block_size = kLeast;
  if (config.size % config.slot_size != 0 || config.slot_size % config.block_size != 0) {
    return InvalidArgument(
        "{} of hot-pluggable memory must be whole slots of {}, and those whole blocks of {}",
        FormatSize(config.size), FormatSize(config.slot_size), FormatSize(config.block_size));
  }
  if (config.size / config.slot_size > max_slots) {
    return OutOfRange(
        "{} of hot-pluggable memory in slots of {} needs more than KVM's {} free slots",
        FormatSize(config.size), FormatSize(config.slot_size), max_slots);
  }
  return config;
}

absl::Status MemoryPlug::Request(uint64_t bytes) {
  if (bytes > config_.size || bytes % config_.block_size != 0) {
    return InvalidArgument("hot-plugged memory is a multiple of {} up to {}, not {}",
                           FormatSize(config_.block_size), FormatSize(config_.size),
                           FormatSize(bytes));
  }
  requested_ = bytes;
  return absl::OkStatus();
}

VirtioIdentity MemoryPlug::Identify() const {
  return {"hot-pluggable memory", VIRTIO_ID_MEM, 1, Bits({VIRTIO_MEM_F_UNPLUGGED_INACCESSIBLE})};
}

std::string MemoryPlug::Config() const {
  virtio_mem_config config{};
  config.block_size = config_.block_size;
  config.addr = region_->address.value();
  config.region_size = config.usable_region_size = config_.size;
  config.plugged_size = status().plugged;
  config.requested_size = requested_;
  return StringOf(config);
}

void MemoryPlug::Activate(VirtioHost& host) {
  if (host.features() & Identify().features) return;
  host.Fail(FailedPrecondition("the driver may read unplugged memory; use Linux 5.16 or later"));
}

// Changing slots is slow, so a turn takes one request.
void MemoryPlug::Serve(VirtioHost& host) {
  if (std::exchange(announced_, requested_) != requested_) host.NotifyConfigChange();
  std::optional<VirtioChain> chain = host.queue(0).Pop();
  busy_ = chain.has_value();
  if (!chain) return;
  if (chain->readable_size() < sizeof(virtio_mem_req) ||
      chain->writable_size() < sizeof(virtio_mem_resp)) {
    host.Fail(InvalidArgument("a request, or the room for its answer, is too short"));
    return;
  }
  Answer(*chain);
  host.queue(0).Push(*std::move(chain), sizeof(virtio_mem_resp));
}

void MemoryPlug::Watch(Poller& poller) {
  if (busy_) poller.WakeWithin({});
}

void MemoryPlug::Answer(const VirtioChain& chain) {
  virtio_mem_req request{};
  chain.Read(0, WritableBytesOf(request));
  const uint64_t offset = request.u.plug.addr - region_->address.value();
  const uint64_t count = request.u.plug.nb_blocks;
  const Blocks blocks = {offset / config_.block_size, offset / config_.block_size + count};
  const bool valid =
      offset % config_.block_size == 0 && count != 0 && blocks.end <= plugged_.size();
  const uint64_t plugged = valid ? CountPlugged(blocks) : 0;
  const auto verdict = [](const absl::Status& status) {
    return status.ok() ? VIRTIO_MEM_RESP_ACK : VIRTIO_MEM_RESP_BUSY;
  };

  virtio_mem_resp answer{};
  answer.type = VIRTIO_MEM_RESP_ERROR;
  if (request.type == VIRTIO_MEM_REQ_UNPLUG_ALL) {
    answer.type = verdict(Unplug({0, plugged_.size()}));
  } else if (valid && request.type == VIRTIO_MEM_REQ_PLUG && plugged == 0) {
    const bool wanted = (plugged_blocks_ + count) * config_.block_size <= requested_;
    answer.type = wanted ? verdict(Plug(blocks)) : VIRTIO_MEM_RESP_NACK;
  } else if (valid && request.type == VIRTIO_MEM_REQ_UNPLUG && plugged == count) {
    answer.type = verdict(Unplug(blocks));
  } else if (valid && request.type == VIRTIO_MEM_REQ_STATE) {
    answer.type = VIRTIO_MEM_RESP_ACK;
    answer.u.state.state = plugged == count ? VIRTIO_MEM_STATE_PLUGGED : VIRTIO_MEM_STATE_MIXED;
    if (plugged == 0) answer.u.state.state = VIRTIO_MEM_STATE_UNPLUGGED;
  }
  chain.Write(0, BytesOf(answer));
}

uint64_t MemoryPlug::CountPlugged(Blocks blocks) const {
  uint64_t count = 0;
  for (uint64_t block = blocks.first; block < blocks.end; ++block) count += plugged_[block] ? 1 : 0;
  return count;
}

void MemoryPlug::Mark(Blocks blocks, bool plugged) {
  plugged_blocks_ += (plugged ? blocks.end - blocks.first : 0) - CountPlugged(blocks);
  for (uint64_t block = blocks.first; block < blocks.end; ++block) plugged_[block] = plugged;
}

absl::Status MemoryPlug::Plug(Blocks blocks) {
  Mark(blocks, true);
  absl::Status status = FollowWithSlots(blocks);
  if (!status.ok()) Mark(blocks, false);
  return status;
}

// The slots go before the memory does, or the guest could touch it back in. A dirty tracker can
// hear of the loss only while they last.
absl::Status MemoryPlug::Unplug(Blocks blocks) {
  const HostMemory gone = region_->host.Slice(blocks.first * config_.block_size,
                                              (blocks.end - blocks.first) * config_.block_size);
  const std::vector<bool> before(plugged_.begin() + static_cast<ptrdiff_t>(blocks.first),
                                 plugged_.begin() + static_cast<ptrdiff_t>(blocks.end));
  Mark(blocks, false);
  MemoryInternals::MarkDirty(region_->memory, gone.range());
  if (absl::Status status = FollowWithSlots(blocks); !status.ok()) {
    for (uint64_t block = blocks.first; block < blocks.end; ++block)
      Mark({block, block + 1}, before[block - blocks.first]);
    return status;
  }
  // This fails only with the pager, which then stops the machine.
  virtio::DiscardPages(region_->memory, region_->managed, gone).IgnoreError();
  return absl::OkStatus();
}

absl::Status MemoryPlug::FollowWithSlots(Blocks blocks) {
  const uint64_t per_slot = config_.slot_size / config_.block_size;
  std::vector<SlotChange> changes;
  std::vector<uint64_t> offsets;
  for (uint64_t first = blocks.first / per_slot * per_slot; first < blocks.end; first += per_slot) {
    const uint64_t offset = first * config_.block_size;
    const bool needed = CountPlugged({first, first + per_slot}) != 0;
    if (needed == slots_.contains(offset)) continue;
    offsets.push_back(offset);
    if (needed) {
      changes.emplace_back(CreateSlot{region_->address + offset,
                                      region_->host.Slice(offset, config_.slot_size),
                                      region_->slot_flags()});
    } else {
      changes.emplace_back(DeleteSlot{slots_[offset]});
    }
  }
  ASSIGN_OR_RETURN(const std::vector<SlotId> created, region_->memory.Apply(changes));
  auto next = created.begin();
  for (const uint64_t offset : offsets) {
    if (slots_.erase(offset) == 0) slots_[offset] = *next++;
  }
  return absl::OkStatus();
}

// The requested size, and then a byte for each block.
std::string MemoryPlug::Save() const {
  return StringOf(requested_) + std::string(plugged_.begin(), plugged_.end());
}

absl::Status MemoryPlug::Restore(const std::string& saved) {
  if (saved.size() != sizeof(requested_) + plugged_.size()) {
    return InvalidArgument("the saved hot-pluggable memory has another size");
  }
  RETURN_IF_ERROR(
      Request(LoadLittleEndian(std::as_bytes(std::span(saved).first(sizeof(requested_))))));
  announced_ = ~requested_;  // The guest may not have heard of it.
  for (uint64_t block = 0; block < plugged_.size(); ++block) {
    Mark({block, block + 1}, saved[sizeof(requested_) + block] != 0);
  }
  return FollowWithSlots({0, plugged_.size()});
}

}  // namespace kvmcore
