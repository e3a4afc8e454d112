// Fuzzes a virtqueue with a driver that writes anything to its rings, at any time.
#include "devices/virtio/queue.h"
#include "fuzz/targets.h"
#include "support/driver_ring.h"
#include "support/echo_device.h"
#include "support/memory.h"

namespace kvmcore::fuzz {

uint64_t FuzzVirtqueue(Input input) {
  constexpr uint64_t kPages = 4;
  GuestMemory memory;
  for (uint64_t page = 0; page < kPages; ++page) {
    Must(memory.Create(Page(page), Pages(1), {.read_only = page == kPages - 1}));
  }
  const virtio::QueueState state = {.size = static_cast<uint16_t>(1 << input.Mostly(4) % 10),
                                    .ready = true,
                                    .descriptors = input.Mostly(1),
                                    .available = 1024 + input.Mostly(1),
                                    .used = 2048 + input.Mostly(1),
                                    .position = static_cast<uint16_t>(input.Take(2))};
  const auto put = [&](uint64_t address, const auto& value) {
    memory.Write(GuestAddress(address), BytesOf(value)).IgnoreError();
  };
  uint16_t offered = state.position;
  put(state.available + 2, offered);
  virtio::Queue queue(memory, nullptr, state, input.Take(4), virtio::kBytesInFlight,
                      {[] {}, [&queue](const absl::Status&) { queue.Stop(); }, [] {}});

  uint64_t answered = 0;
  while (!input.empty()) {
    const uint64_t flags = input.Take(1);
    const bool indirect = flags % 32 == DriverRing::kIndirect;
    put(16 * input.Mostly(16),
        DriverRing::Descriptor{input.Mostly(indirect ? 256 : 2 * kFrameSize),
                               static_cast<uint32_t>(16 * input.Mostly(300)),
                               static_cast<uint16_t>(flags & (indirect ? 7 : 3)),
                               static_cast<uint16_t>(input.Mostly(state.size))});
    if (flags & 0x80) continue;
    put(state.available + 4 + uint64_t{2} * (offered % state.size),
        static_cast<uint16_t>(input.Mostly(state.size)));
    put(state.available + 2, ++offered);
    std::optional<VirtioChain> chain = queue.Pop();
    if (chain && flags & 0x60) {
      EchoDevice::Answer(queue, *std::move(chain));
      ++answered;
    } else if (chain) {
      queue.PutBack(*std::move(chain));
    }
    queue.EndTurn();
  }
  return answered;
}

}  // namespace kvmcore::fuzz
