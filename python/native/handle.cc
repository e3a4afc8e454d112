#include "handle.h"

#include <mutex>
#include <utility>

namespace kvmcore::python {

void Handle::Close() {
  if (!is_ours()) return;
  const GilReleased released;
  {
    const std::shared_lock in_use(mutex_);
    kvmcore_machine_stop(machine_);
  }
  const std::scoped_lock alone(mutex_);
  kvmcore_machine_free(std::exchange(machine_, nullptr));
}

}  // namespace kvmcore::python
