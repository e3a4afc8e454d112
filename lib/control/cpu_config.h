// The body of PUT /cpu-config, which Firecracker calls a custom CPU template.
#pragma once

#include "control/settings.h"

namespace kvmcore::control {

void SetCpuConfig(Fields& fields, Settings& settings);

}  // namespace kvmcore::control
