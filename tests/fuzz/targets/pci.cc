// Fuzzes a running virtio function through its configuration space and its BAR.
#include "fuzz/targets.h"
#include "support/echo_device.h"
#include "support/virtio_driver.h"

namespace kvmcore::fuzz {

uint64_t FuzzPci(Input input) {
  VirtioDriver driver(std::make_shared<EchoDevice>(), {.memory = 256_KiB});
  const auto fixed_fields = [&] {
    return std::array{driver.Pci(0x00, 4), driver.Pci(0x08, 4), driver.Pci(0x10, 1),
                      driver.FindCapability(5), driver.Pci(driver.FindCapability(0) + 4, 4)};
  };
  const auto before = fixed_fields();
  const uint8_t status = driver.status();
  while (!input.empty()) {
    const uint64_t kind = input.Take(1);
    const size_t size = size_t{1} << kind % 4;
    const uint64_t offset =
        input.Mostly(kind & 4 ? 256 : 64) % 32_KiB & ~(kind & 0x80 ? 0 : size - 1);
    const std::optional<uint64_t> value =
        kind & 8 ? std::optional(input.Mostly(65536)) : std::nullopt;
    if (kind & 4) {
      driver.Pci(offset, size, value);
    } else {
      driver.Access(VirtioDriver::kPciWindow.start.value() + (kind >> 4 & 7) * 2_KiB + offset, size,
                    value);
    }
  }
  Require(fixed_fields() == before);
  return driver.status() != status ? 1 : 0;
}

}  // namespace kvmcore::fuzz
