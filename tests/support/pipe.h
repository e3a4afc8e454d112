// A pipe of the smallest size, which is soon full.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string_view>

#include "kvmcore/base/fd.h"
#include "support/must.h"

namespace kvmcore {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    MustSucceed(pipe2(ends.data(), O_CLOEXEC), "pipe2");
    reader = Fd(ends[0]);
    writer = Fd(ends[1]);
    capacity = MustSucceed(fcntl(writer.get(), F_SETPIPE_SZ, 1), "fcntl");
  }

  void Write(std::string_view bytes) const {
    MustSucceed(write(writer.get(), bytes.data(), bytes.size()), "write");
  }

  Fd reader;
  Fd writer;
  size_t capacity;
};

}  // namespace kvmcore
