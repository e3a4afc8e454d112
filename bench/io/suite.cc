// Disks, network cards and vsock, each beside the same work done without the device.
#include "harness/suite.h"

#include <iostream>

#include "io/parts.h"

namespace kvmcore::bench {

void RegisterBenchmarks(bool quick) {
  io::RegisterReads(quick);
  io::RegisterOverlayWrites(quick);
  io::RegisterVsock(quick);
  if (io::CanClone()) {
    io::RegisterClones(quick);
  } else {
    std::cerr << "Leaving out clones, which need /dev/kvm on x86-64.\n";
  }
  if (io::CanMakeTaps()) {
    io::RegisterNetwork(quick);
  } else {
    std::cerr << "Leaving out the network, which needs root and /dev/net/tun.\n";
  }
}

std::vector<Table> Tabulate(const Results& results) {
  std::vector<Table> tables = {io::TabulateReads(results), io::TabulateOverlayWrites(results)};
  if (io::CanClone()) tables.push_back(io::TabulateClones(results));
  if (io::CanMakeTaps()) tables.push_back(io::TabulateNetwork(results));
  tables.push_back(io::TabulateVsock(results));
  return tables;
}

}  // namespace kvmcore::bench
