#include <string>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "kvmcore/machine/host.h"

namespace vmm {
namespace {

void PrintHostJson(const kvmcore::HostReport& host) {
  const auto describe = [](const absl::Status& status) {
    nlohmann::ordered_json check = {{"usable", status.ok()}};
    if (!status.ok()) check["problem"] = std::string(status.message());
    return check;
  };
  nlohmann::ordered_json report = {{"kvm", describe(host.kvm)},
                                   {"userfaultfd", describe(host.userfaultfd)}};
  // It is optional, and a script may look for any other check that is not usable.
  report["landlock"] = host.landlock.ok();
  if (host.kvm.ok()) {
    report["kvm"]["backend"] = host.hardware_backed ? "hardware" : "software";
    report["kvm"]["max_vcpus"] = host.max_vcpus;
    report["kvm"]["max_slots"] = host.max_slots;
  }
  if (!host.cpu_baseline.empty()) report["cpu_baseline"] = host.cpu_baseline;
  fmt::print("{}\n", report.dump(2));
}

void PrintHostText(const kvmcore::HostReport& host) {
  const auto row = [](const char* name, const auto& value) {
    fmt::print("{:<13}{}\n", name, value);
  };
  const auto describe = [](const absl::Status& status) {
    return status.ok() ? "usable" : std::string(status.message());
  };
  row("KVM", describe(host.kvm));
  if (host.kvm.ok()) {
    row("backend", host.hardware_backed
                       ? "hardware"
                       : "software, too slow for stock Linux; use bare metal, or turn on nested "
                         "virtualization in the hypervisor");
    row("vCPU limit", host.max_vcpus);
    row("slot limit", host.max_slots);
  }
  row("userfaultfd", describe(host.userfaultfd));
  row("Landlock", describe(host.landlock));
  if (!host.cpu_baseline.empty()) row("CPU baseline", host.cpu_baseline);
}

}  // namespace

int Doctor(bool json) {
  const kvmcore::HostReport host = kvmcore::ProbeHost();
  (json ? PrintHostJson : PrintHostText)(host);
  return host.kvm.ok() ? kSuccess : kFailure;
}

}  // namespace vmm
