#include "c/handle.h"

#include <poll.h>

#include "c/boundary.h"

namespace kvmcore::c {
namespace {

absl::Status CheckRuns(Guest& guest) {
  pollfd ended = {.fd = guest.ended(), .events = POLLIN, .revents = 0};
  if (poll(&ended, 1, 0) != 1) return absl::OkStatus();
  const absl::StatusOr<StopReason> outcome = guest.Outcome();
  if (!outcome.ok()) return absl::AbortedError(outcome.status().message());
  if (*outcome == StopReason::kPanic) return absl::AbortedError("the guest's kernel has panicked");
  return absl::AbortedError("the guest has stopped");
}

}  // namespace

kvmcore_error* CallOnGuest(const char* function, kvmcore_machine* machine,
                           std::initializer_list<Needed> needed, const kvmcore_options* options,
                           absl::FunctionRef<absl::Status(Guest&)> work) {
  if (machine == nullptr) return Call(function, {machine}, options, absl::OkStatus);
  return Call(function, needed, options, [&]() -> absl::Status {
    Guest& guest = *machine->guest;
    RETURN_IF_ERROR(CheckRuns(guest));
    absl::Status done = work(guest);
    if (!done.ok()) RETURN_IF_ERROR(CheckRuns(guest));
    return done;
  });
}

}  // namespace kvmcore::c
