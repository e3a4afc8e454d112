// The bodies of answers.
#pragma once

#include <map>
#include <string>

#include "control/process_memory.h"
#include "control/settings.h"
#include "kvmcore/machine/machine.h"
#include "machine/handover.h"

namespace kvmcore::control {

std::string DescribeFault(const absl::Status& error);
std::string DescribeInstance(const std::string& id, MachineState state);
std::string DescribeVersion();
std::string DescribeHandover(const Handover& handover);
std::string DescribeMigration(const MigrationStatus& status);
std::string DescribeSettings(const Settings& settings);
std::string DescribeMachine(const Settings& settings);
std::string DescribeBalloon(const BalloonConfig& balloon);
std::string DescribeBalloonStats(const BalloonStatus& status);
std::string DescribeHinting(const BalloonStatus& status);
std::string DescribeHotplug(const HotplugConfig& config, const HotplugStatus& status);
std::string DescribeStats(const MachineStats& stats, std::optional<uint64_t> memory_limit,
                          const ProcessMemory::Usage& process);

}  // namespace kvmcore::control
