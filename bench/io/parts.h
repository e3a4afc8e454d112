// The parts of the io suite.
#pragma once

#include "harness/suite.h"

namespace kvmcore::bench::io {

void RegisterReads(bool quick);
Table TabulateReads(const Results& results);

void RegisterOverlayWrites(bool quick);
Table TabulateOverlayWrites(const Results& results);

// False on an architecture that lacks the small guests.
bool CanClone();
void RegisterClones(bool quick);
Table TabulateClones(const Results& results);

// False for a user who may not make a network namespace.
bool CanMakeTaps();
void RegisterNetwork(bool quick);
Table TabulateNetwork(const Results& results);

void RegisterVsock(bool quick);
Table TabulateVsock(const Results& results);

}  // namespace kvmcore::bench::io
