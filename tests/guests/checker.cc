// Fills its memory, changes parts of it, and checks every word of it, as one-letter orders from
// the serial port say. It answers each with that letter in upper case.
#include "runtime/guest.h"

namespace {

constexpr uint64_t kPageWords = 512;
constexpr uint64_t kPages = (64 << 20) / 4096;
constexpr uint64_t kEditions = 2 << 20;  // A byte for each page: how often it has been written.
constexpr uint64_t kPagesStart = 4 << 20;

volatile uint64_t* WordsOf(uint64_t page) {
  return guest::At<volatile uint64_t>(kPagesStart) + page * kPageWords;
}

volatile uint8_t& EditionOf(uint64_t page) { return guest::At<volatile uint8_t>(kEditions)[page]; }

uint64_t RightWord(uint64_t page, uint64_t word) {
  return page << 32 | uint64_t{EditionOf(page)} << 16 | word;
}

void Rewrite(uint64_t first, uint64_t end, uint64_t stride) {
  for (uint64_t page = first; page < end; page += stride) {
    EditionOf(page) = EditionOf(page) + 1;
    for (uint64_t word = 0; word < kPageWords; ++word) WordsOf(page)[word] = RightWord(page, word);
  }
}

// In an order that `stride`, which is odd, scatters.
bool IsIntact(uint64_t stride) {
  bool intact = true;
  for (uint64_t i = 0; i < kPages; ++i) {
    const uint64_t page = i * stride % kPages;
    for (uint64_t word = 0; word < kPageWords; ++word) {
      intact &= WordsOf(page)[word] == RightWord(page, word);
    }
  }
  return intact && EditionOf(0) != 0;
}

}  // namespace

void GuestMain(const guest::StartInfo& /*info*/) {
  while (true) {
    const char order = guest::ReadCharacter();
    if (order == 'f') Rewrite(0, kPages, 1);
    if (order == 's') Rewrite(0, kPages, 37);
    if (order == 'd') Rewrite(kPages / 4, kPages / 2, 2);
    if (order == 'c') {  // The next byte chooses the order of the pages.
      const uint64_t stride = static_cast<uint8_t>(guest::ReadCharacter()) * uint64_t{38} + 1;
      guest::Print(IsIntact(stride) ? "intact" : "wrong");
      guest::PowerOff();
    }
    guest::Print(static_cast<char>(order - 'a' + 'A'));
  }
}
