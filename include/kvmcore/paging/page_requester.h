// Asynchronous faults for host threads: ask for a range, get a token, be called back. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include <absl/status/statusor.h>

#include "kvmcore/base/address.h"

namespace kvmcore {

// Names one request.
enum class PageToken : uint64_t {};

// How it ended.
enum class PageOutcome : uint8_t {
  kReady,         // Each page has arrived. Only a pin keeps it from leaving again.
  kSlotsChanged,  // The range may now mean other memory: ask again.
  kWoken,         // By `Pager::WakeAll`: ask again.
  kFailed,        // The pager has failed, and accesses to the memory say why.
};

// For `Pager::NewRequester`.
struct RequesterOptions {
  // Called once for each token that is not cancelled, perhaps before `Request` has returned it. It
  // runs on the pager's thread, and so must not block, touch paged memory, change slots, discard,
  // or destroy the requester.
  std::function<void(PageToken, PageOutcome)> on_done = {};
  uint32_t max_outstanding = 64;  // Tokens that have not been called back.
};

// Destroy it before its pager. That cancels its requests.
class PageRequester {
 public:
  virtual ~PageRequester() = default;

  // No token means that there is nothing to wait for. Past `max_outstanding` this fails as
  // resource-exhausted; the caller can still touch the memory, and wait in the fault.
  virtual absl::StatusOr<std::optional<PageToken>> Request(GuestRange range) = 0;

  // For a reset. Once it returns, no earlier token is called back.
  virtual void CancelAll() = 0;
};

}  // namespace kvmcore
