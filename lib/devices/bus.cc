#include "kvmcore/devices/bus.h"

#include <algorithm>

#include "base/status.h"

namespace kvmcore {

absl::Status Bus::Add(uint64_t base, uint64_t size, BusDevice& device) {
  const uint64_t end = base + size;
  if (end <= base) return InvalidArgument("device at {:#x} is empty or wraps around", base);
  const auto next = std::ranges::upper_bound(windows_, base, {}, &Window::end);
  if (next != windows_.end() && next->base < end) {
    return AlreadyExists("device at [{:#x}, {:#x}) overlaps the one at [{:#x}, {:#x})", base, end,
                         next->base, next->end);
  }
  windows_.insert(next, {base, end, &device});
  return absl::OkStatus();
}

void Bus::Access(uint64_t address, bool is_write, std::span<std::byte> data) const {
  const auto window = std::ranges::upper_bound(windows_, address, {}, &Window::end);
  const bool claimed = window != windows_.end() && window->base <= address && !data.empty() &&
                       data.size() <= window->end - address;
  if (!is_write) std::ranges::fill(data, claimed ? std::byte{0} : std::byte{0xff});
  if (!claimed) return;
  if (is_write) {
    window->device->Write(address - window->base, data);
  } else {
    window->device->Read(address - window->base, data);
  }
}

}  // namespace kvmcore
