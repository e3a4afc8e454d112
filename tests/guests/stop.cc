// Stops in the way that the first letter of its command line names.
#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& info) {
  switch (info.cmdline[0]) {
    case 'a':  // ACPI's reset register
      guest::Out(0x601, 1);
      break;
    case 'k':  // The keyboard controller, once it is ready
      while ((guest::In(0x64) & 2) != 0) {
      }
      guest::Out(0x64, 0xfe);
      break;
    case 't':  // A triple fault, since there are no exception handlers
      __builtin_trap();
    default:
      break;
  }
  guest::PowerOff();
}
