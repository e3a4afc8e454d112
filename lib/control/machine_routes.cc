#include "control/machine_routes.h"

#include "control/describe.h"
#include "control/migration_routes.h"
#include "control/route.h"

namespace kvmcore::control {
namespace {

// Reads a body that is one number and nothing else.
absl::StatusOr<uint64_t> OnlyNumber(Fields& body, const char* key, uint64_t most) {
  body.Require({key});
  const uint64_t number = body.Number(key, 0, most).value_or(0);
  RETURN_IF_ERROR(body.Finish());
  return number;
}

}  // namespace

absl::Status PutLogger(Instance& instance, Fields& body) { return instance.log().Configure(body); }

absl::Status PutMetrics(Instance& instance, Fields& body) {
  return instance.metrics().Configure(body);
}

absl::Status PutSerial(Instance& instance, Fields& body) {
  return instance.serial().Configure(body);
}

absl::Status PutAction(Instance& instance, Fields& body) {
  body.Require({"action_type"});
  const std::string_view action =
      body.Word("action_type", {"InstanceStart", "FlushMetrics", "SendCtrlAltDel"});
  RETURN_IF_ERROR(body.Finish());

  if (action == "InstanceStart") {
    RETURN_IF_ERROR(CheckTime(instance, When::kBeforeStart));
    return instance.Boot();
  }
  RETURN_IF_ERROR(CheckTime(instance, When::kAfterStart));
  if (action == "FlushMetrics") return instance.metrics().Flush();
  return instance.machine()->SendCtrlAltDel();
}

absl::Status PutStop(Instance& instance, Fields& body) {
  RETURN_IF_ERROR(body.Finish());
  instance.Stop();
  return absl::OkStatus();
}

absl::Status PatchVm(Instance& instance, Fields& body) {
  body.Require({"state"});
  const std::string_view state = body.Word("state", {"Paused", "Resumed"});
  RETURN_IF_ERROR(body.Finish());
  const auto start = std::chrono::steady_clock::now();
  if (state == "Paused") {
    instance.machine()->Pause();
  } else {
    RETURN_IF_ERROR(CheckNotHandedOver(*instance.machine()));
    instance.machine()->Resume();
  }
  instance.metrics().NoteLatency(state == "Paused" ? "pause_vm" : "resume_vm", start);
  return absl::OkStatus();
}

absl::Status PatchBalloon(Instance& instance, Fields& body) {
  ASSIGN_OR_RETURN(const uint64_t mebibytes, OnlyNumber(body, "amount_mib", kMaxMebibytes));
  return instance.machine()->SetBalloon(mebibytes * 1_MiB);
}

absl::Status PatchBalloonStats(Instance& instance, Fields& body) {
  ASSIGN_OR_RETURN(const uint64_t seconds,
                   OnlyNumber(body, "stats_polling_interval_s", UINT16_MAX));
  return instance.machine()->SetBalloonStatsInterval(std::chrono::seconds(seconds));
}

absl::Status PatchHotplug(Instance& instance, Fields& body) {
  ASSIGN_OR_RETURN(const uint64_t mebibytes, OnlyNumber(body, "requested_size_mib", kMaxMebibytes));
  return instance.machine()->SetHotplug(mebibytes * 1_MiB);
}

absl::Status PatchMemoryLimit(Instance& instance, Fields& body) {
  ASSIGN_OR_RETURN(const uint64_t bytes, OnlyNumber(body, "limit_bytes", kMaxMemory));
  return instance.machine()->SetMemoryLimit(bytes);
}

absl::StatusOr<std::string> GetInstance(const Instance& instance) {
  const Machine* machine = instance.machine();
  return DescribeInstance(instance.id(), machine ? machine->state() : MachineState::kCreated);
}

absl::StatusOr<std::string> GetVersion(const Instance& /*instance*/) { return DescribeVersion(); }

absl::StatusOr<std::string> GetSettings(const Instance& instance) {
  return DescribeSettings(instance.settings());
}

absl::StatusOr<std::string> GetMachine(const Instance& instance) {
  return DescribeMachine(instance.settings());
}

absl::StatusOr<std::string> GetBalloon(const Instance& instance) {
  const std::optional<BalloonConfig> balloon = instance.settings().machine.balloon;
  if (!balloon) return FailedPrecondition("there is no balloon");
  return DescribeBalloon(*balloon);
}

absl::StatusOr<std::string> GetBalloonStats(const Instance& instance) {
  Machine& machine = *instance.machine();
  ASSIGN_OR_RETURN(const BalloonStatus status, machine.balloon());
  const BalloonConfig config = machine.config().balloon.value_or(BalloonConfig());
  if (config.stats_interval.count() == 0) {
    return FailedPrecondition("the balloon was made without statistics");
  }
  return DescribeBalloonStats(status);
}

absl::StatusOr<std::string> GetHotplug(const Instance& instance) {
  Machine& machine = *instance.machine();
  ASSIGN_OR_RETURN(const HotplugStatus status, machine.hotplug());
  return DescribeHotplug(machine.config().hotplug.value_or(HotplugConfig()), status);
}

absl::StatusOr<std::string> GetStats(const Instance& instance) { return instance.DescribeStats(); }

absl::StatusOr<std::string> GetProgress(const Instance& instance) {
  return instance.DescribeProgress();
}

}  // namespace kvmcore::control
