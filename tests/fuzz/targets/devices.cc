// Sends requests of any content to the devices that read them, and restores those from any state.
#include "devices/balloon/balloon.h"
#include "devices/block/block.h"
#include "devices/hotplug/memory_plug.h"
#include "devices/vsock/vsock.h"
#include "fuzz/targets.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/sockets.h"
#include "support/virtio_driver.h"

namespace kvmcore::fuzz {

uint64_t FuzzDevices(Input input) {
  static const ScratchDirectory files(kMemoryDirectory);
  constexpr uint64_t kDiskSize = 8_KiB;
  const std::string disk = files.Write("disk", std::string(kDiskSize, 'x'));
  const std::string socket = files.path() / "v";
  unlink((socket + "_0").c_str());
  const Fd listener = Endpoint::Unix(socket + "_0").Listen();
  GuestMemory plugged;

  std::shared_ptr<VirtioDevice> device;
  const uint64_t kind = input.Take(1);
  if (kind % 4 == 0) {
    device = Must(OpenBlockDevice({disk, (kind & 4) != 0}, (kind & 8) != 0));
  } else if (kind % 4 == 1) {
    device = Must(vsock::Open({socket}));
  } else if (kind % 4 == 2) {
    device = std::make_shared<Balloon>(BalloonConfig{.stats_interval = std::chrono::seconds(1)});
  } else {
    const auto plug = std::make_shared<MemoryPlug>(HotplugConfig{16_MiB, 2_MiB, 4_MiB});
    plug->Attach({plugged, {}, {}, Pages(16_MiB / kFrameSize), [] { return SlotFlags(); }});
    Must(plug->Request(10_MiB));
    device = plug;
  }
  if (kind & 0x80) device->Restore(input.Bytes(input.Take(1))).IgnoreError();

  // No answer is read, since the balloon may have been given the rings.
  VirtioDriver driver(device, {.memory = 1_MiB});
  const size_t queues = driver.runner().identity().queues;
  uint64_t requests = 0;
  for (; requests < 32 && !input.empty() && !(driver.status() & virtio::kNeedsReset); ++requests) {
    const uint64_t shape = input.Take(1);
    std::vector buffers = {driver.Offer(input.Bytes(input.Take(1)))};
    if (shape & 0x10) buffers.push_back(driver.Offer(std::string(512, 'y')));
    if (shape & 0x20) buffers.push_back(driver.Room(input.Take(2) % 2048));
    driver.Submit(shape % 4 % queues, buffers);
    driver.Notify();
  }
  driver.runner().Suspend();
  Require(std::filesystem::file_size(disk) == kDiskSize && plugged.View().total_bytes() <= 16_MiB);
  return requests > 1 ? 1 : 0;
}

}  // namespace kvmcore::fuzz
