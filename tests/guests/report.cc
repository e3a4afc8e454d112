// Prints what it was given, and whether the last byte of each range of RAM holds a value.
#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& info) {
  guest::PrintLine("cmdline ", info.cmdline);
  if (info.module_count == 1) guest::PrintLine("initrd ", guest::At<char>(info.modules->address));
  for (uint32_t i = 0; i < info.memory_map_size; ++i) {
    const guest::Extent& range = info.memory_map[i];
    if (range.type != 1) continue;
    const uint64_t end = range.address + range.size;
    auto& last = *guest::At<volatile uint8_t>(end - 1);
    last = 42;
    guest::PrintLine("ram ", range.address >> 10, "K-", end >> 10, last == 42 ? "K" : "K broken");
  }
  guest::PowerOff();
}
