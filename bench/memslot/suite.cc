#include "memslot/parts.h"

namespace kvmcore::bench {

void RegisterBenchmarks(bool quick) {
  RegisterPublishedTests(quick);
  RegisterLookups();
}

std::vector<Table> Tabulate(const Results& results) {
  std::vector<Table> tables = TabulatePublishedTests(results);
  for (Table& table : TabulateLookups(results)) tables.push_back(std::move(table));
  return tables;
}

}  // namespace kvmcore::bench
