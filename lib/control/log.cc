#include "control/log.h"

#include <pthread.h>

#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>

#include "control/output_file.h"

namespace kvmcore::control {
namespace {

std::string LocalTime() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", localtime_r(&now.tv_sec, &parts));
  return fmt::format("{}.{:09}", text.data(), now.tv_nsec);
}

}  // namespace

absl::Status Log::Configure(Fields& fields) {
  const std::optional<std::string> path = fields.Path("log_path");
  const std::optional<size_t> level =
      fields.Choice("level", {"Off", "Error", "Warning", "Info", "Debug", "Trace", "Warn"});
  const std::optional<bool> show_level = fields.Flag("show_level");
  const std::optional<bool> show_origin = fields.Flag("show_log_origin");
  const std::optional<std::string> module = fields.Text("module");
  RETURN_IF_ERROR(fields.Finish());
  const MutexLock lock(mutex_);
  if (path) {
    ASSIGN_OR_RETURN(file_, OpenOutput(*path));
    tzset();  // While its file can still be opened.
  }
  if (level)
    level_ =
        *level > static_cast<size_t>(Level::kTrace) ? Level::kWarning : static_cast<Level>(*level);
  module_ = module.value_or(module_);
  show_level_ = show_level.value_or(show_level_);
  show_origin_ = show_origin.value_or(show_origin_);
  return absl::OkStatus();
}

bool Log::has_file() {
  const MutexLock lock(mutex_);
  return static_cast<bool>(file_);
}

void Log::Write(Level level, const std::string& message, std::string_view module,
                std::source_location origin) {
  constexpr std::array kNames = {"", ":ERROR", ":WARN", ":INFO", ":DEBUG", ":TRACE"};
  const MutexLock lock(mutex_);
  if (!file_ || level > level_ || !module.starts_with(module_)) return;
  std::array<char, 16> thread{};
  pthread_getname_np(pthread_self(), thread.data(), thread.size());
  std::string tag = fmt::format("{}:{}{}", id_, thread.data(),
                                show_level_ ? kNames[static_cast<size_t>(level)] : "");
  if (show_origin_)
    tag += fmt::format(":{}:{}", std::filesystem::path(origin.file_name()).filename().native(),
                       origin.line());
  std::string line = fmt::format("{} [{}] {}", LocalTime(), tag, message.substr(0, 2048));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  WriteOutput(file_, line + '\n');
}

}  // namespace kvmcore::control
