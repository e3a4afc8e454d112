#include "device_flags.h"

#include "machine/device_kinds.h"

namespace vmm {
namespace {

void AddFlagOf(const kvmcore::ListedKind& kind, CLI::App& app, kvmcore::MachineConfig& config) {
  const kvmcore::DeviceFlag flag = kind.flag();
  const auto add_one = [&kind, &config, name = flag.name](const std::string& value) {
    const absl::Status added = kind.ParseFlag(value, config);
    if (!added.ok()) throw CLI::ValidationError(name, std::string(added.message()));
  };
  const auto add_each = [add_one](const std::vector<std::string>& values) {
    std::ranges::for_each(values, add_one);
  };

  if (flag.value_name.empty()) {
    app.add_flag_callback(flag.name, std::bind_front(add_one, ""), flag.help);
  } else if (flag.value_is_optional) {
    app.add_option_function<std::string>(flag.name, add_one, flag.help)
        ->type_name(flag.value_name)
        ->expected(0, 1);
  } else if (kind.is_repeatable()) {
    app.add_option_function<std::vector<std::string>>(flag.name, add_each, flag.help)
        ->type_name(flag.value_name)
        ->allow_extra_args(false);
  } else {
    app.add_option_function<std::string>(flag.name, add_one, flag.help)->type_name(flag.value_name);
  }
}

}  // namespace

void AddDeviceFlags(CLI::App& app, kvmcore::MachineConfig& config) {
  for (const auto& kind : kvmcore::DeviceKinds()) AddFlagOf(*kind, app, config);
}

void AddRebindingFlags(CLI::App& app, kvmcore::MachineConfig& config) {
  for (const auto& kind : kvmcore::DeviceKinds()) {
    if (kind->flag().rebinds) AddFlagOf(*kind, app, config);
  }
}

}  // namespace vmm
