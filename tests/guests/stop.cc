// Stops in the way that the first letter of its command line names. With `i` it says that it is up,
// and takes that letter from its input.
#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& info) {
  char way = info.cmdline[0];
  if (way == 'i') {
    guest::PrintLine("up");
    way = guest::ReadCharacter();
  }
  switch (way) {
    case 'a':  // ACPI's reset register
      guest::Out(0x601, 1);
      break;
    case 'r':  // The chipset's reset control register
      guest::Out(0xcf9, 0x06);
      break;
    case 'k':  // The keyboard controller, once it is ready
      while ((guest::In(0x64) & 2) != 0) {
      }
      guest::Out(0x64, 0xfe);
      break;
    case 't':  // A triple fault, since there are no exception handlers
      __builtin_trap();
    case 'v':  // pvpanic
      guest::Out(0x505, 1);
      break;
    default:
      break;
  }
  guest::PowerOff();
}
