// Sends back what it is sent, up to a full stop.
#include "runtime/guest.h"

void GuestMain(const guest::StartInfo& /*info*/) {
  for (char character = '>'; character != '.'; character = guest::ReadCharacter()) {
    guest::Print(character);
  }
  guest::PowerOff();
}
