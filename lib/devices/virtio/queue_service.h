// Whatever serves a device's queues once the driver has set them up. `Runner` does so on a thread
// of this process. Nothing here assumes that, so another service can hand the queues to another
// process. Thread-safe.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/event.h"
#include "devices/virtio/state.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore::virtio {

class QueueService {
 public:
  // What the service has to tell the driver. It may call these on any thread.
  class Listener {
   public:
    virtual void OnUsedBuffers(size_t queue) = 0;
    virtual void OnConfigChange() = 0;
    // The service does nothing more until it is reset.
    virtual void OnFailure() = 0;

   protected:
    ~Listener() = default;
  };

  virtual ~QueueService() = default;

  // Once, before any of the calls that wait. `listener` outlives the service.
  virtual void Connect(Listener& listener) = 0;
  virtual const VirtioIdentity& identity() const = 0;
  // The driver signals this when it has offered a request in any queue.
  virtual const Event& doorbell() const = 0;
  // Undoes `Suspend`.
  virtual void Resume() = 0;

  // The rest wait until the service has done what they ask.

  virtual std::string Config() = 0;
  // Ignores a write that does not lie within the configuration space.
  virtual void WriteConfig(uint64_t offset, std::span<const std::byte> bytes) = 0;

  // Begins to serve those of `queues` that are ready.
  virtual void Activate(uint64_t features, std::span<const QueueState> queues) = 0;
  virtual void StopQueue(size_t queue) = 0;
  // Forgets the driver, and touches none of its buffers again.
  virtual void Reset() = 0;

  // PCI's Bus Master Enable, which Linux clears before it starts another kernel.
  virtual void AllowDma(bool allowed) = 0;
  // Finishes the requests in flight, and then touches no guest memory until `Resume`.
  virtual void Suspend() = 0;

  // For a suspended service. Puts the device's own state, and how far each queue has got, in
  // `state`.
  virtual void Save(State& state) = 0;
  // Takes back the device's own state, before `Activate`.
  virtual absl::Status Restore(const std::string& device_state) = 0;
};

}  // namespace kvmcore::virtio
