#include "log_flags.h"

namespace vmm {

void AddLogFlags(CLI::App& app, LogFlags& flags) {
  const auto set_text = [&flags](const char* key) {
    return [&flags, key](const std::string& text) { flags.logger[key] = text; };
  };
  const auto turn_on = [&flags](const char* key) {
    return [&flags, key] { flags.logger[key] = true; };
  };
  app.add_option_function<std::string>("--log-path", set_text("log_path"),
                                       "Log to this file or pipe")
      ->type_name("FILE");
  app.add_option_function<std::string>("--level", set_text("level"),
                                       "Off, Error, Warning, Info (the default), Debug or Trace");
  app.add_option_function<std::string>("--module", set_text("module"),
                                       "Log only the lines of vmm, or of firecracker::api_server");
  app.add_flag_callback("--show-level", turn_on("show_level"), "Put the level in each line");
  app.add_flag_callback("--show-log-origin", turn_on("show_log_origin"),
                        "Put the source file and line in each line");
  app.add_option("--metrics-path", flags.metrics_path, "Write a line of JSON here each minute")
      ->type_name("FILE")
      ->check(FileName());
}

int RunLogged(const LogFlags& flags, kvmcore::ControlOptions options, const Launch& launch,
              RunExtras extras) {
  std::vector<kvmcore::ControlRequest> requests;
  if (!flags.logger.empty()) requests.push_back({"PUT", "/logger", Body(flags.logger)});
  if (!flags.metrics_path.empty()) {
    requests.push_back({"PUT", "/metrics", Body({{"metrics_path", flags.metrics_path}})});
  }
  for (const std::string& path : {flags.logger.value("log_path", ""), flags.metrics_path}) {
    if (!path.empty()) options.outputs.emplace_back(path);
  }
  const auto log_and_launch = [&](kvmcore::Control& control) {
    for (const kvmcore::ControlRequest& request : requests) {
      if (absl::Status status = control.Call(request).status(); !status.ok()) return status;
    }
    return launch(control);
  };
  return Run(std::move(options), log_and_launch, std::move(extras));
}

}  // namespace vmm
