// The guest that `vmm` and QEMU both migrate. It fills 1 GiB with copies of its initrd, and keeps
// writing to 32 MiB of that. It answers each one-letter order from the serial port with a line that
// begins with the letter and a colon: for 'c' the count of wrong pages, and for any other the
// longest gap in its running since the last order.
#include "runtime/guest.h"

namespace {

constexpr uint64_t kPageSize = 4096;
constexpr uint64_t kArea = 2 << 20;
constexpr uint64_t kAreaPages = (1 << 30) / kPageSize;
constexpr uint64_t kBusyPages = (32 << 20) / kPageSize;
constexpr uint64_t kTicksBetweenLooks = 1 << 26;

uint64_t writes = 0;
uint64_t longest_gap = 0;  // Between two writes, in ticks of the TSC.

volatile uint64_t& FirstWordOf(uint64_t page) {
  return *guest::At<volatile uint64_t>(kArea + page * kPageSize);
}

// The initrd lies above the area.
void Fill(const guest::Extent& initrd) {
  const auto* from = guest::At<volatile uint64_t>(initrd.address);
  const uint64_t words = initrd.size / sizeof(uint64_t);
  uint64_t next = 0;
  for (uint64_t i = 0; i < kAreaPages * kPageSize / sizeof(uint64_t); ++i) {
    guest::At<volatile uint64_t>(kArea)[i] = from[next];
    next = next + 1 == words ? 0 : next + 1;
  }
  for (uint64_t page = 0; page < kAreaPages; ++page) FirstWordOf(page) = page;
  writes = kBusyPages;
}

// Write n goes to busy page n modulo their number, and every other page holds its own number.
uint64_t CountWrongPages() {
  uint64_t wrong = 0;
  for (uint64_t n = writes - kBusyPages; n < writes; ++n) wrong += FirstWordOf(n % kBusyPages) != n;
  for (uint64_t page = kBusyPages; page < kAreaPages; ++page) wrong += FirstWordOf(page) != page;
  return wrong;
}

// Returns the time of the last look at the clock.
uint64_t WriteForAWhile(uint64_t before) {
  for (const uint64_t start = before; before - start < kTicksBetweenLooks; ++writes) {
    FirstWordOf(writes % kBusyPages) = writes;
    const uint64_t now = __builtin_ia32_rdtsc();
    longest_gap = now - before > longest_gap ? now - before : longest_gap;
    before = now;
  }
  return before;
}

uint64_t Obey(char order) {
  if (order == 'c') return CountWrongPages();
  const uint64_t gap = longest_gap;
  longest_gap = 0;
  return gap;
}

}  // namespace

void GuestMain(const guest::StartInfo& info) {
  Fill(info.modules[0]);
  guest::InviteInput();
  guest::PrintLine("filled");
  uint64_t time = __builtin_ia32_rdtsc();
  while (true) {
    time = WriteForAWhile(time);
    if (!guest::HasInput()) continue;
    const char order = guest::ReadCharacter();
    guest::PrintLine(order, ':', Obey(order));
    time = __builtin_ia32_rdtsc();
  }
}
