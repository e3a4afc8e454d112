#include "kvmcore/devices/bus.h"

#include "base/bits.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// Reads as the offset, and remembers where it was written.
struct Probe : BusDevice {
  void Read(uint64_t offset, std::span<std::byte> data) override { data[0] = std::byte(offset); }
  void Write(uint64_t offset, std::span<const std::byte> /*data*/) override {
    written.push_back(offset);
  }
  std::vector<uint64_t> written;
};

uint16_t Access16(const Bus& bus, uint64_t address, bool is_write) {
  uint16_t value = 0x5555;
  bus.Access(address, is_write, WritableBytesOf(value));
  return value;
}

TEST(Bus, RoutesOnlyAccessesThatLieInsideAWindow) {
  Probe high;
  Probe low;
  Bus bus;
  ASSERT_OK(bus.Add(0x18, 8, high));
  ASSERT_OK(bus.Add(0x10, 8, low));
  for (const uint64_t address : {0x0f, 0x10, 0x17, 0x1e, 0x20}) Access16(bus, address, true);
  EXPECT_THAT(low.written, ElementsAre(0));
  EXPECT_THAT(high.written, ElementsAre(6));
  EXPECT_EQ(Access16(bus, 0x1b, false), 3);
  EXPECT_EQ(Access16(bus, 0x1f, false), 0xffff);
}

TEST(Bus, RefusesBadWindows) {
  Probe device;
  Bus bus;
  ASSERT_OK(bus.Add(0x10, 8, device));
  EXPECT_THAT(bus.Add(0x17, 1, device), FailsWith("overlaps"));
  EXPECT_THAT(bus.Add(0, 0x100, device), FailsWith("overlaps"));
  EXPECT_THAT(bus.Add(0x20, 0, device), FailsWith("empty"));
  EXPECT_THAT(bus.Add(~uint64_t{0}, 2, device), FailsWith("wraps"));
}

}  // namespace
}  // namespace kvmcore
