// `vmm ctl stats`. Each function returns the exit status.
#pragma once

#include <cstdint>
#include <string>

namespace vmm {

enum class StatsForm : uint8_t { kText, kJson, kPrometheus };

int PrintStats(const std::string& socket, StatsForm form);
// Prints a line each second, until the guest's run ends.
int WatchStats(const std::string& socket, StatsForm form);

}  // namespace vmm
