// Serves one connection of the host's, in a process of its own.
#pragma once

#include "kvmcore/base/fd.h"

namespace agent {

struct Shared {
  bool is_init;  // Otherwise it runs on a host, whose clock and names it leaves alone.
  // A file in memory with the fields that every command begins with, such as the image's variables.
  kvmcore::Fd defaults;
};

void ServeConnection(kvmcore::Fd connection, const Shared& shared);

}  // namespace agent
