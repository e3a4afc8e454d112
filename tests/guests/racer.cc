// The guest of the race against Firecracker. It obeys one-letter orders from the serial port, and
// answers each with that letter in upper case, or with '!' if its memory is wrong.
#include "racer.h"

#include "runtime/guest.h"

namespace {

constexpr uint64_t kPageSize = 4096;
constexpr uint64_t kArea = 64 << 20;
constexpr uint64_t kAreaPages = (uint64_t{RACER_MEBIBYTES} << 20) / kPageSize;
constexpr uint64_t kWorkingSetPages = (100 << 20) / kPageSize;

volatile uint64_t& FirstWordOf(uint64_t page) {
  return *guest::At<volatile uint64_t>(kArea + page * kPageSize);
}

// A working set is runs of 8 pages, as a process touches them, which `seed` scatters.
uint64_t PageOfSet(uint64_t index, uint64_t seed) {
  constexpr uint64_t kRun = 8;
  constexpr uint64_t kPrime = 7919;
  const uint64_t run = (index / kRun + seed) * kPrime % (kAreaPages / kRun);
  return run * kRun + index % kRun;
}

// With copies of the initrd's filler. Each page then gets its number in its first word.
void Fill(const guest::Extent& initrd) {
  const auto* from = guest::At<volatile uint64_t>(initrd.address);
  const uint64_t words = racer::kFillerSize / sizeof(uint64_t);
  uint64_t next = 0;
  for (uint64_t i = 0; i < kAreaPages * kPageSize / sizeof(uint64_t); ++i) {
    guest::At<volatile uint64_t>(kArea)[i] = from[next];
    next = next + 1 == words ? 0 : next + 1;
  }
  for (uint64_t page = 0; page < kAreaPages; ++page) FirstWordOf(page) = page;
}

bool ReadSet(uint64_t seed) {
  bool intact = true;
  for (uint64_t i = 0; i < kWorkingSetPages; ++i) {
    intact &= FirstWordOf(PageOfSet(i, seed)) == PageOfSet(i, seed);
  }
  return intact;
}

void WriteSet() {
  for (uint64_t i = 0; i < kWorkingSetPages; ++i) FirstWordOf(PageOfSet(i, 0)) = PageOfSet(i, 0);
}

// Changes 3% of the pages, in runs of so many.
void Change(uint64_t run_pages) {
  constexpr uint64_t kPrime = 7919;
  for (uint64_t i = 0; i < kAreaPages * 3 / 100; ++i) {
    const uint64_t run = (i / run_pages + 50'000) * kPrime % (kAreaPages / run_pages);
    (&FirstWordOf(run * run_pages + i % run_pages))[1] = i;
  }
}

bool Scan() {
  bool intact = true;
  for (uint64_t page = 0; page < kAreaPages; ++page) intact &= FirstWordOf(page) == page;
  return intact;
}

// Makes the accesses of the trace that has `earlier_traces` before it.
bool Replay(const guest::Extent& initrd, int earlier_traces) {
  bool intact = true;
  const auto* access = guest::At<volatile uint32_t>(initrd.address + racer::kFillerSize);
  for (; earlier_traces != 0; ++access) earlier_traces -= *access == racer::kEndOfTrace ? 1 : 0;
  for (; *access != racer::kEndOfTrace; ++access) {
    const uint64_t page = *access & ~racer::kIsWrite;
    if ((*access & racer::kIsWrite) != 0) {
      FirstWordOf(page) = page;
    } else {
      intact &= FirstWordOf(page) == page;
    }
  }
  return intact;
}

// Any other order is only answered.
bool Obey(char order, const guest::Extent& initrd) {
  if (order == 'f') Fill(initrd);
  if (order == 'w') WriteSet();
  if (order == 'c') Change(8);
  if (order == 'p') Change(1);
  if (order == 'r') return ReadSet(0);
  if (order == 'o') return ReadSet(9000);  // It shares no page with the first.
  if (order == 's') return Scan();
  if (order == 'k') return Replay(initrd, 0);
  if (order == 'l') return Replay(initrd, 1);
  return true;
}

}  // namespace

void GuestMain(const guest::StartInfo& info) {
  const guest::Extent initrd = info.modules[0];
  guest::Print('B');
  while (true) {
    const char order = guest::ReadCharacter();
    guest::Print(Obey(order, initrd) ? static_cast<char>(order - 'a' + 'A') : '!');
  }
}
