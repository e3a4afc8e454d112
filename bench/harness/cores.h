// Placing threads on cores.
#pragma once

#include <sched.h>

#include <stdexcept>
#include <vector>

namespace kvmcore::bench {

// While it lives, this thread and those that it starts run only on the given one of the process's
// cores, counted from 0.
class OnCore {
 public:
  explicit OnCore(size_t index) {
    static const std::vector<int> cores = Allowed();
    if (index >= cores.size()) throw std::runtime_error("this benchmark needs two cores");
    sched_getaffinity(0, sizeof(previous_), &previous_);
    cpu_set_t only{};
    CPU_SET(cores[index], &only);
    sched_setaffinity(0, sizeof(only), &only);
  }
  OnCore(const OnCore&) = delete;
  OnCore& operator=(const OnCore&) = delete;
  ~OnCore() { sched_setaffinity(0, sizeof(previous_), &previous_); }

 private:
  static std::vector<int> Allowed() {
    cpu_set_t set{};
    sched_getaffinity(0, sizeof(set), &set);
    std::vector<int> cores;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &set)) cores.push_back(core);
    }
    return cores;
  }

  cpu_set_t previous_{};
};

}  // namespace kvmcore::bench
