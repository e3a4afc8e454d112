// The two halves of the memslot suite.
#pragma once

#include <vector>

#include "harness/suite.h"

namespace kvmcore::bench::memslot {

// The six tests of the kernel's memslot_perf_test, on the sorted array and on `GuestMemory`. They
// run on the bookkeeping alone, and end to end with a vCPU.
void RegisterBookkeeping(bool quick);
void RegisterEndToEnd(bool quick);
std::vector<Table> TabulatePublishedTests(const Results& results);
// Needs only the bookkeeping's results.
Table GainsBesidePublished(const Results& results);

// Random addresses in slots of mixed sizes, beside vm-memory and the sorted array.
void RegisterLookups();
std::vector<Table> TabulateLookups(const Results& results);

}  // namespace kvmcore::bench::memslot
