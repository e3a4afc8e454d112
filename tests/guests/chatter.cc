// Prints for ever.
#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& /*info*/) {
  while (true) guest::Print('x');
}
