// The functions that steer, watch and end a machine.
#include "base/await.h"
#include "c/boundary.h"
#include "c/handle.h"
#include "c/waits.h"

namespace kvmcore::c {
namespace {

kvmcore_end EndOf(StopReason reason) {
  switch (reason) {
    case StopReason::kPowerOff:
      return KVMCORE_END_POWER_OFF;
    case StopReason::kReboot:
    case StopReason::kTripleFault:
      return KVMCORE_END_REBOOT;
    case StopReason::kPanic:
      return KVMCORE_END_PANIC;
    default:
      return KVMCORE_END_STOPPED;
  }
}

// Later children get the new one too.
absl::Status ChangeLimit(kvmcore_machine& machine, uint64_t bytes) {
  RETURN_IF_ERROR(machine.guest->SetMemoryLimit(bytes));
  const MutexLock lock(machine.mutex);
  for (Option& option : machine.heritage) {
    if (option.name == "memory-limit") option.value = fmt::format("{}B", bytes);
  }
  return absl::OkStatus();
}

}  // namespace

extern "C" {

kvmcore_error* kvmcore_machine_pause(kvmcore_machine* machine) {
  return CallOnGuest(__func__, machine, {}, nullptr,
                     [](Guest& guest) { return guest.SetPaused(true); });
}

kvmcore_error* kvmcore_machine_resume(kvmcore_machine* machine) {
  return CallOnGuest(__func__, machine, {}, nullptr,
                     [](Guest& guest) { return guest.SetPaused(false); });
}

kvmcore_error* kvmcore_machine_update(kvmcore_machine* machine, const kvmcore_options* options) {
  return CallOnGuest(__func__, machine, {}, options, [&](Guest& guest) -> absl::Status {
    OptionReader reader(options);
    const std::optional<uint64_t> limit = reader.Size("memory-limit");
    const std::optional<uint64_t> plugged = reader.Size("plugged-memory");
    RETURN_IF_ERROR(reader.Finish());
    if (limit) RETURN_IF_ERROR(ChangeLimit(*machine, *limit));
    return plugged ? guest.SetHotplug(*plugged) : absl::OkStatus();
  });
}

kvmcore_error* kvmcore_machine_send_input(kvmcore_machine* machine, const void* bytes, size_t size,
                                          size_t* taken) {
  return CallOnGuest(__func__, machine, {taken}, nullptr, [&](Guest& guest) -> absl::Status {
    ASSIGN_OR_RETURN(const std::string_view input, ViewOf(bytes, size));
    ASSIGN_OR_RETURN(Machine* const local, guest.InThisProcess("the console"));
    *taken = local->SendToConsole(input);
    return absl::OkStatus();
  });
}

kvmcore_error* kvmcore_machine_counters(kvmcore_machine* machine, kvmcore_bytes* json) {
  return CallOnGuest(__func__, machine, {json}, nullptr, [&](Guest& guest) -> absl::Status {
    ASSIGN_OR_RETURN(const std::string counters, guest.Counters());
    *json = BytesOf(counters);
    return absl::OkStatus();
  });
}

kvmcore_error* kvmcore_machine_take_warnings(kvmcore_machine* machine, kvmcore_bytes* lines) {
  return Call(__func__, {machine, lines}, nullptr, [&] {
    *lines = BytesOf(machine->guest->TakeWarnings());
    return absl::OkStatus();
  });
}

kvmcore_error* kvmcore_machine_wait(kvmcore_machine* machine, const kvmcore_options* options,
                                    kvmcore_end* end) {
  return Call(__func__, {machine, end}, options, [&]() -> absl::Status {
    OptionReader reader(options);
    const auto timeout = reader.Time("timeout").value_or(std::chrono::milliseconds::max());
    RETURN_IF_ERROR(reader.Finish());

    ASSIGN_OR_RETURN(const auto interruption, Interruption::Of(reader.cancel(), -1));
    std::array<pollfd, 1> ended = {{{machine->guest->ended(), POLLIN, 0}}};
    const bool has_ended = poll(ended.data(), ended.size(), 0) == 1;
    if (!has_ended) {
      const absl::Status waited = AwaitGuest(ended, DeadlineAfter(timeout), interruption->fd());
      if (!waited.ok()) return absl::DeadlineExceededError("the guest is still running");
    }
    ASSIGN_OR_RETURN(const StopReason reason, machine->guest->Outcome());
    *end = EndOf(reason);
    return absl::OkStatus();
  });
}

void kvmcore_machine_stop(kvmcore_machine* machine) {
  if (machine != nullptr) machine->guest->Stop();
}

void kvmcore_machine_free(kvmcore_machine* machine) { delete machine; }

}  // extern "C"
}  // namespace kvmcore::c
