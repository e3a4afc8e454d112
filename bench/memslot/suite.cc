#include "memslot/parts.h"

namespace kvmcore::bench {

void RegisterBenchmarks(bool quick) {
  memslot::RegisterBookkeeping(quick);
  memslot::RegisterEndToEnd(quick);
  memslot::RegisterLookups();
}

std::vector<Table> Tabulate(const Results& results) {
  std::vector<Table> tables = memslot::TabulatePublishedTests(results);
  for (Table& table : memslot::TabulateLookups(results)) tables.push_back(std::move(table));
  return tables;
}

}  // namespace kvmcore::bench
