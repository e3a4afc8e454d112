// The two halves of the memslot suite.
#pragma once

#include <vector>

#include "harness/suite.h"

namespace kvmcore::bench {

// The six tests of the kernel's memslot_perf_test, on the sorted array and on `GuestMemory`.
void RegisterPublishedTests(bool quick);
std::vector<Table> TabulatePublishedTests(const Results& results);

// Random addresses in slots of mixed sizes, beside vm-memory and the sorted array.
void RegisterLookups();
std::vector<Table> TabulateLookups(const Results& results);

}  // namespace kvmcore::bench
