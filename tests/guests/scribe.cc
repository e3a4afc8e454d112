// Drives its first disk, over virtio-mmio. An order is a line of five numbers from the serial port:
// a tag, a request's type, its first sector, its count of sectors, and the seed of a write's data.
// The answer is "#TAG STATUS SUM".
#include "scribe.h"

#include "runtime/guest.h"

namespace {

constexpr uint64_t kRegisters = 0xe100'0000;
constexpr uint64_t kData = 8 << 20;
constexpr uint32_t kRead = 0;
constexpr uint32_t kWrite = 1;
constexpr uint32_t kFlush = 4;
constexpr uint16_t kQueueSize = 4;
constexpr uint16_t kHasNext = 1;
constexpr uint16_t kWritable = 2;

struct Descriptor {
  const volatile void* address;
  uint32_t length;
  uint16_t flags;
  uint16_t next;
};

// NOLINTBEGIN(modernize-avoid-c-arrays): there is no standard library here.
struct Shared {
  Descriptor table[kQueueSize];
  volatile uint16_t available[2 + kQueueSize + 2];  // Every request begins at descriptor 0.
  alignas(4) volatile uint16_t used[2 + 4 * kQueueSize + 2];
  uint64_t header[2];
  uint64_t range[2];
  volatile uint8_t status;
};
// NOLINTEND(modernize-avoid-c-arrays)

Shared& shared() { return *guest::At<Shared>(4 << 20); }

void Set(uint64_t offset, uint32_t value) {
  *guest::At<volatile uint32_t>(kRegisters + offset) = value;
}
void SetAddress(uint64_t offset, const volatile void* part) {
  Set(offset, reinterpret_cast<uint64_t>(part));
}

// virtio 1.2, 3.1.1 and 4.2.2
void StartTheDevice() {
  constexpr uint64_t kStatus = 0x70;
  constexpr uint64_t kFeatureWord = 0x24;
  constexpr uint64_t kFeatures = 0x20;
  Set(kStatus, 1 | 2);
  Set(kFeatureWord, 0);
  Set(kFeatures, 1 << 9);  // It will ask for flushes.
  Set(kFeatureWord, 1);
  Set(kFeatures, 1);  // Version 1
  Set(kStatus, 1 | 2 | 8);
  Set(0x38, kQueueSize);
  SetAddress(0x80, shared().table);
  SetAddress(0x90, shared().available);
  SetAddress(0xa0, shared().used);
  Set(0x44, 1);
  Set(kStatus, 1 | 2 | 8 | 4);
}

uint64_t ReadNumber() {
  uint64_t number = 0;
  for (char digit = guest::ReadCharacter(); digit >= '0'; digit = guest::ReadCharacter()) {
    number = number * 10 + (digit - '0');
  }
  return number;
}

uint64_t Request(uint32_t type, uint64_t sector, uint32_t count) {
  Shared& ring = shared();
  ring.header[0] = type;
  ring.header[1] = sector;
  ring.range[0] = sector;
  ring.range[1] = count;
  const uint16_t after_header = type == kFlush ? 2 : 1;
  ring.table[0] = {ring.header, sizeof(ring.header), kHasNext, after_header};
  ring.table[1] = {ring.range, sizeof(ring.range), kHasNext, 2};
  if (type == kRead || type == kWrite) {
    ring.table[1].address = guest::At<void>(kData);
    ring.table[1].length = count * 512;
  }
  if (type == kRead) ring.table[1].flags |= kWritable;
  ring.table[2] = {&ring.status, 1, kWritable, 0};

  asm volatile("" ::: "memory");
  ring.available[1] = ring.available[1] + 1;
  Set(0x50, 0);
  while (ring.used[1] != ring.available[1]) {
  }
  return ring.status;
}

}  // namespace

void GuestMain(const guest::StartInfo& /*info*/) {
  StartTheDevice();
  auto* const data = guest::At<volatile uint64_t>(kData);
  while (true) {
    const uint64_t tag = ReadNumber();
    const uint64_t type = ReadNumber();
    const uint64_t sector = ReadNumber();
    const uint64_t count = ReadNumber();
    const uint64_t words = count * scribe::kWordsInASector;
    uint64_t word = ReadNumber();
    for (uint64_t i = 0; type == kWrite && i < words; ++i, word = scribe::NextWord(word))
      data[i] = word;

    const uint64_t status = Request(type, sector, count);
    uint64_t sum = 0;
    for (uint64_t i = 0; type == kRead && i < words; ++i) sum = scribe::AddToSum(sum, data[i]);
    guest::PrintLine('#', tag, ' ', status, ' ', sum);
  }
}
