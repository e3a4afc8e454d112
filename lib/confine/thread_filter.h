// A further seccomp filter for some threads, on top of the process's. It tests no argument, and so
// takes no time to compile. Thread-safe.
#pragma once

#include <linux/filter.h>

#include <map>
#include <vector>

#include <absl/status/status.h>

#include "confine/needs.h"

namespace kvmcore::confine {

class ThreadFilter {
 public:
  // What the process's own filter must allow, for `Install`.
  static void Declare(Permissions& process);

  ThreadFilter() = default;  // It stops nothing.
  // Stops each call that `process` allows, and that `thread` never does.
  ThreadFilter(const Permissions& process, const Permissions& thread);

  // Has one call succeed without being made.
  static ThreadFilter Skipping(int call);

  bool stops_anything() const { return !program_.empty(); }
  // For good, on the calling thread and those that it starts. The process can then get no new
  // filter of its own.
  absl::Status Install() const;

 private:
  // By the number of each call.
  void Compile(const std::map<int, uint32_t>& actions);

  std::vector<sock_filter> program_;
};

}  // namespace kvmcore::confine
