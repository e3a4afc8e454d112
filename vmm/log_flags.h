// The flags for the log and the metrics, which every way of running a guest takes.
#pragma once

#include "commands.h"
#include "flags.h"

namespace vmm {

struct LogFlags {
  nlohmann::json logger = nlohmann::json::object();  // As the body of PUT /logger.
  std::string metrics_path;
};

// `flags` outlives `app`.
void AddLogFlags(CLI::App& app, LogFlags& flags);

// As `Run`, but opens the log and the metrics before `launch` is called.
int RunLogged(const LogFlags& flags, kvmcore::ControlOptions options, const Launch& launch,
              RunExtras extras = {});

}  // namespace vmm
