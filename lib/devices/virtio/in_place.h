// Serving small requests in one read-side section, without pins. For requests that need no waiting,
// where pinning would cost as much as their work does.
#pragma once

#include "base/iovecs.h"

namespace kvmcore::virtio {

inline constexpr size_t kMaxRequestsInPlace = 32;
inline constexpr uint64_t kMaxBytesInPlace = 32 << 10;  // Of each.

// Its buffers last until `AnswerAccepted` returns.
struct InPlaceRequest {
  uint16_t head = 0;
  Iovecs readable;
  Iovecs writable;
};

class InPlaceServer {
 public:
  // False leaves this request, and those after it, in the queue.
  virtual bool Accept(const InPlaceRequest& request) = 0;
  // Fills the writable buffers of as many as it can at once, from the first on, and returns how
  // many. The rest stay in the queue.
  virtual size_t AnswerAccepted() = 0;

 protected:
  ~InPlaceServer() = default;
};

}  // namespace kvmcore::virtio
