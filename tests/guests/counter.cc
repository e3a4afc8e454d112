// Says that it is up, then counts at 4 MiB for ever, with no further exit.
#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& /*info*/) {
  guest::PrintLine("counting");
  auto& count = *guest::At<volatile uint64_t>(4 << 20);
  while (true) count = count + 1;
}
