// Pipes for tests and benchmarks.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "kvmcore/base/fd.h"
#include "support/must.h"

namespace kvmcore {

// Of the usual size.
struct PipeEnds {
  PipeEnds() {
    std::array<int, 2> ends{};
    MustSucceed(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    reader = Fd(ends[0]);
    writer = Fd(ends[1]);
  }

  Fd reader;
  Fd writer;
};

// Of the smallest size, which is soon full.
struct Pipe : PipeEnds {
  Pipe() : capacity(MustSucceed(fcntl(writer.get(), F_SETPIPE_SZ, 1), "fcntl")) {}

  void Write(std::string_view bytes) const {
    MustSucceed(write(writer.get(), bytes.data(), bytes.size()), "write");
  }

  size_t capacity;
};

}  // namespace kvmcore
