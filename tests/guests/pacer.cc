#include "pacer.h"

#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& /*info*/) {
  auto& pace = *guest::At<volatile guest::Pace>(guest::Pace::kAddress);
  uint64_t before = __builtin_ia32_rdtsc();
  while (true) {
    const uint64_t question = pace.question;
    const uint64_t now = __builtin_ia32_rdtsc();
    const uint64_t longest = pace.longest_gap;
    pace.longest_gap = now - before > longest ? now - before : longest;
    before = now;
    if (pace.answer != question) {
      pace.reported_gap = pace.longest_gap;
      pace.longest_gap = 0;
      pace.answer = question;
    }

    const uint64_t pages = pace.pages;
    if (pages == 0) continue;
    const uint64_t number = pace.writes + 1;
    *guest::At<volatile uint64_t>(guest::Pace::kFirstPage + number % pages * 4096) = number;
    pace.writes = number;
  }
}
