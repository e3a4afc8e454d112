#include "control/log.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <ctime>

#include "base/thread.h"

namespace kvmcore::control {
namespace {

// For reading too, so that a pipe needs no reader and never raises SIGPIPE.
absl::StatusOr<Fd> OpenOutput(const std::string& path) {
  Fd fd(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666));
  if (!fd) return ErrnoError("cannot open {}", Quote(path));
  // This keeps a snapshot from replacing it.
  struct flock lock{};
  lock.l_type = F_RDLCK;
  fcntl(fd.get(), F_OFD_SETLK, &lock);
  return fd;
}

bool WriteLine(const Fd& file, std::string line) {
  line += '\n';
  return std::cmp_equal(write(file.get(), line.data(), line.size()), line.size());
}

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
  fields.Refuse("module");
  RETURN_IF_ERROR(fields.Finish());
  const MutexLock lock(mutex_);
  if (path) {
    ASSIGN_OR_RETURN(file_, OpenOutput(*path));
    tzset();  // While its file can still be opened.
  }
  if (level)
    level_ =
        *level > static_cast<size_t>(Level::kTrace) ? Level::kWarning : static_cast<Level>(*level);
  show_level_ = show_level.value_or(show_level_);
  show_origin_ = show_origin.value_or(show_origin_);
  return absl::OkStatus();
}

bool Log::has_file() {
  const MutexLock lock(mutex_);
  return static_cast<bool>(file_);
}

void Log::Write(Level level, const std::string& message, std::source_location origin) {
  constexpr std::array kNames = {"", ":ERROR", ":WARN", ":INFO", ":DEBUG", ":TRACE"};
  const MutexLock lock(mutex_);
  if (!file_ || level > level_) return;
  std::array<char, 16> thread{};
  pthread_getname_np(pthread_self(), thread.data(), thread.size());
  std::string tag = fmt::format("{}:{}{}", id_, thread.data(),
                                show_level_ ? kNames[static_cast<size_t>(level)] : "");
  if (show_origin_)
    tag += fmt::format(":{}:{}", std::filesystem::path(origin.file_name()).filename().native(),
                       origin.line());
  std::string line = fmt::format("{} [{}] {}", LocalTime(), tag, message.substr(0, 2048));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  WriteLine(file_, line);
}

absl::Status Metrics::Configure(Fields& fields) {
  fields.Require({"metrics_path"});
  const std::string path = fields.Path("metrics_path").value_or("");
  const bool emit_id = fields.Flag("emit_id").value_or(false);
  const std::map<std::string, std::string> properties = fields.Texts("properties");
  RETURN_IF_ERROR(fields.Finish());
  RETURN_IF_ERROR(closing_.status());
  const MutexLock lock(mutex_);
  if (file_) return FailedPrecondition("the metrics have a file already");
  ASSIGN_OR_RETURN(file_, OpenOutput(path));
  if (emit_id) line_.id = id_;
  line_.properties = properties;
  const auto flush_each_minute = [this] {
    for (pollfd closing = {closing_.fd(), POLLIN, 0}; closing.revents == 0; Flush().IgnoreError())
      poll(&closing, 1, 60'000);
  };
  ASSIGN_OR_RETURN(thread_, StartThread("metrics", flush_each_minute));
  return absl::OkStatus();
}

void Metrics::CountRequest(bool failed) {
  const MutexLock lock(mutex_);
  ++line_.requests;
  line_.failed_requests += failed ? 1 : 0;
}

absl::Status Metrics::Flush() {
  const std::string stats = stats_();
  const MutexLock lock(mutex_);
  if (!file_) return absl::OkStatus();
  line_.stats = stats;
  if (!WriteLine(file_, DescribeMetrics(line_)))
    return ResourceExhausted("the metrics' pipe or disk is full");
  line_.requests = line_.failed_requests = 0;
  return absl::OkStatus();
}

}  // namespace kvmcore::control
