// Throughput on several cores at once.
#pragma once

#include <functional>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include "harness/cores.h"
#include "harness/stopwatch.h"

namespace kvmcore::bench {

// Repeats `work(thread)`, which returns how many operations it did, on each of `threads` cores for
// the same 40 ms. Returns operations per second, in all.
inline double TotalRate(size_t threads, const std::function<size_t(size_t)>& work) {
  std::vector<double> rates(threads);
  std::latch ready(static_cast<ptrdiff_t>(threads));
  std::vector<std::jthread> workers;
  for (size_t thread = 0; thread < threads; ++thread) {
    const OnCore core(thread);
    workers.emplace_back([&, thread] {
      ready.arrive_and_wait();
      const Stopwatch stopwatch;
      size_t operations = 0;
      while (stopwatch.Seconds() < 0.04) operations += work(thread);
      rates[thread] = static_cast<double>(operations) / stopwatch.Seconds();
    });
  }
  workers.clear();
  return std::accumulate(rates.begin(), rates.end(), 0.0);
}

}  // namespace kvmcore::bench
