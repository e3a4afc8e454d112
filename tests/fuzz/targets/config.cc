// What users type: sizes, addresses, and the API's JSON. The routes that make files are left out.
#include "control/describe.h"
#include "control/settings.h"
#include "fuzz/targets.h"

namespace kvmcore::fuzz {

uint64_t FuzzConfig(Input input) {
  using namespace control;  // NOLINT(google-build-using-namespace)
  const std::string text = input.Bytes();
  ParseSize(text).IgnoreError();
  ParseMacAddress(text).IgnoreError();
  const absl::StatusOr<Fields> parsed = Fields::Parse(text);
  if (!parsed.ok()) return 0;

  uint64_t accepted = 0;
  for (const auto change : {SetBootSource, SetMachine, SetDrive, SetNetwork, SetVsock, SetEntropy,
                            SetBalloon, SetHotplug, SetOwnOptions}) {
    Fields fields = *parsed;
    Settings settings;
    change(fields, settings);
    if (!fields.Finish().ok()) continue;
    const absl::StatusOr<MachineConfig> config = settings.ToBoot();
    Require(config.ok() ? config->cmdline.has_value() : !settings.own_drives.empty());
    Require(Fields::Parse(DescribeSettings(settings)).ok());
    ++accepted;
  }
  return accepted;
}

}  // namespace kvmcore::fuzz
