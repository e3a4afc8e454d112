// The guest's network interfaces.
#pragma once

#include <string>

namespace agent {

void BringUp(const char* interface);
// Gives eth0 the addresses that a user network's DHCP would.
void JoinUserNetwork();
// Of eth0. `digits` are twelve, in hexadecimal.
void SetMacAddress(const std::string& digits);

}  // namespace agent
