#include "control/device_routes.h"

#include "control/describe.h"
#include "control/rate_limits.h"

namespace kvmcore::control {
namespace {

// The one whose id is under `key`.
template <typename Device>
absl::StatusOr<Device> DeviceNamedIn(Fields& body, const char* key,
                                     const std::vector<Device>& devices) {
  const std::string id = body.Text(key).value_or("");
  const auto found = std::ranges::find(devices, id, &Device::id);
  if (found == devices.end())
    return NotFound("{}: the machine has no {}", key, Quote(id.substr(0, 64)));
  return *found;
}

}  // namespace

absl::Status PatchDrive(Instance& instance, Fields& body) {
  Machine& machine = *instance.machine();
  ASSIGN_OR_RETURN(const DiskConfig disk, DeviceNamedIn(body, "drive_id", machine.config().disks));
  const RateLimit limit = ReadRateLimit(body, "rate_limiter", disk.rate_limit);
  const std::optional<std::string> path = body.Path("path_on_host");
  RETURN_IF_ERROR(body.Finish());
  if (!disk.vhost_user.empty())
    return FailedPrecondition("kvmcore does not support changing a vhost-user drive");
  if (path) RETURN_IF_ERROR(machine.ReplaceDisk(disk.id, *path));
  return machine.SetRateLimit(Traffic::kDisk, disk.id, limit);
}

absl::Status PatchNetwork(Instance& instance, Fields& body) {
  Machine& machine = *instance.machine();
  ASSIGN_OR_RETURN(const NetworkConfig card,
                   DeviceNamedIn(body, "iface_id", machine.config().networks));
  const RateLimit receiving = ReadRateLimit(body, "rx_rate_limiter", card.receive_limit);
  const RateLimit sending = ReadRateLimit(body, "tx_rate_limiter", card.send_limit);
  RETURN_IF_ERROR(body.Finish());
  RETURN_IF_ERROR(machine.SetRateLimit(Traffic::kReceived, card.id, receiving));
  return machine.SetRateLimit(Traffic::kSent, card.id, sending);
}

absl::Status PatchPmem(Instance& instance, Fields& body) {
  Machine& machine = *instance.machine();
  ASSIGN_OR_RETURN(const PmemConfig file, DeviceNamedIn(body, "id", machine.config().pmem));
  const RateLimit limit = ReadRateLimit(body, "rate_limiter", file.rate_limit);
  RETURN_IF_ERROR(body.Finish());
  return machine.SetRateLimit(Traffic::kPmem, file.id, limit);
}

absl::Status StartHinting(Instance& instance, Fields& body) {
  const bool ends_by_itself = body.Flag("acknowledge_on_stop").value_or(true);
  RETURN_IF_ERROR(body.Finish());
  return instance.machine()->SetFreePageHinting(ends_by_itself ? Hinting::kOnce
                                                               : Hinting::kUntilStopped);
}

absl::Status StopHinting(Instance& instance, Fields& body) {
  RETURN_IF_ERROR(body.Finish());
  return instance.machine()->SetFreePageHinting(Hinting::kStop);
}

absl::StatusOr<std::string> GetHinting(const Instance& instance) {
  Machine& machine = *instance.machine();
  ASSIGN_OR_RETURN(const BalloonStatus status, machine.balloon());
  if (machine.config().balloon.value_or(BalloonConfig()).free_page_hinting)
    return DescribeHinting(status);
  return FailedPrecondition("the balloon was made without free page hinting");
}

absl::Status PutMetadata(Instance& instance, const std::string& body) {
  return instance.metadata().Replace(body);
}

absl::Status PatchMetadata(Instance& instance, const std::string& body) {
  return instance.metadata().Merge(body);
}

absl::StatusOr<std::string> GetMetadata(const Instance& instance) {
  const std::string text = instance.metadata().text();
  return text.empty() ? "{}" : text;
}

}  // namespace kvmcore::control
