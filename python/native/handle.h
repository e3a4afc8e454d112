// Owns a machine, which one thread may close while others are using it.
#pragma once

#include <unistd.h>

#include <shared_mutex>

#include "call.h"

namespace kvmcore::python {

class Handle {
 public:
  explicit Handle(kvmcore_machine* machine) : machine_(machine) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Close(); }

  // Calls a function of the C API with the machine and these arguments, and without the GIL.
  template <typename Function, typename... Arguments>
  void Call(Function function, Arguments... arguments) {
    if (!is_ours())
      throw Failure(KVMCORE_FAILED, "the machine belongs to the parent of this process");
    WithoutTheGil([&] {
      const std::shared_lock in_use(mutex_);
      if (machine_ == nullptr) throw Failure(KVMCORE_STOPPED, "the machine has been closed");
      return function(machine_, arguments...);
    });
  }

  // Ends the calls that are under way, waits for them, and frees the machine.
  void Close();

 private:
  // A child of os.fork() has a copy of this object, but not the machine's threads or process.
  bool is_ours() const { return getpid() == owner_; }

  const pid_t owner_ = getpid();
  std::shared_mutex mutex_;
  kvmcore_machine* machine_;
};

}  // namespace kvmcore::python
