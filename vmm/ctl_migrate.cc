// `vmm ctl migrate`. It makes each connection, and hands it to the guest's `vmm`.
#include <atomic>
#include <future>

#include "base/status.h"
#include "commands.h"
#include "json_output.h"
#include "link_flags.h"
#include "progress_line.h"
#include "signals.h"

namespace vmm {
namespace {

constexpr auto kMigrationRoute = "/kvmcore/migration";

struct MigrateFlags {
  LinkFlags link;
  std::chrono::milliseconds max_pause = kvmcore::MigrateOptions().max_pause;
  bool post_copy = false;
  bool json = false;
};

// The API's description of a migration.
class Report {
 public:
  explicit Report(const std::string& body)
      : json_(nlohmann::ordered_json::parse(body, nullptr, /*allow_exceptions=*/false)) {
    if (!json_.is_object()) json_ = nlohmann::ordered_json::object();
  }

  const nlohmann::ordered_json& json() const { return json_; }
  std::string stage() const { return json_.value("stage", ""); }
  uint64_t Count(const char* key) const { return json_.value(key, uint64_t{0}); }

  std::string Progress() const {
    std::string line = stage();
    if (line == "copying") line = fmt::format("round {}", Count("rounds"));
    if (Count("left_bytes") != 0) line += ": " + kvmcore::FormatSize(Count("left_bytes")) + " left";
    const uint64_t percent = json_.value("cpu_percent", 100);
    if (percent != 100) line += fmt::format(", with the guest slowed to {}%", percent);
    return line;
  }

  std::string Summary() const {
    return fmt::format("moved {}{}; the guest was held for {:.1f} ms",
                       kvmcore::FormatSize(Count("moved_bytes")),
                       json_.value("post_copy", false) ? ", some of it by post-copy" : "",
                       static_cast<double>(Count("pause_us")) / 1e3);
  }

 private:
  nlohmann::ordered_json json_;
};

class Mover {
 public:
  Mover(std::string socket, MigrateFlags flags)
      : socket_(std::move(socket)), flags_(std::move(flags)) {}

  absl::StatusOr<Report> Move(const std::optional<TlsFiles>& tls) {
    RETURN_IF_ERROR(kvmcore::CallControl(socket_, {"GET", kMigrationRoute}).status());
    if (tls) {
      ASSIGN_OR_RETURN(tls_, Tls::Create(*tls));
    }
    const std::jthread watcher = signals_.Watch([this] { is_interrupted_ = true; });
    absl::StatusOr<Report> result = ConnectAndAsk();
    if (result.ok() || Look().stage() != "interrupted") return result;
    return TryAgain(result.status());
  }

 private:
  using Clock = std::chrono::steady_clock;

  Report Look() const {
    return Report(kvmcore::CallControl(socket_, {"GET", kMigrationRoute}).value_or(""));
  }

  // The time counts afresh whenever a connection has brought the move further.
  absl::StatusOr<Report> TryAgain(const absl::Status& loss) {
    std::fputs("vmm: the connection was lost after the hand-over; connecting again\n", stderr);
    uint64_t moved_bytes = Look().Count("moved_bytes");
    Clock::time_point deadline = Clock::now() + flags_.link.reconnect_time;
    while (Clock::now() < deadline && !is_interrupted_) {
      absl::StatusOr<Report> result = ConnectAndAsk();
      const Report now = Look();
      if (result.ok() || now.stage() != "interrupted") return result;
      if (std::exchange(moved_bytes, now.Count("moved_bytes")) != now.Count("moved_bytes")) {
        deadline = Clock::now() + flags_.link.reconnect_time;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    return loss;
  }

  absl::StatusOr<Report> ConnectAndAsk() {
    ASSIGN_OR_RETURN(kvmcore::Fd connection, Dial(flags_.link.address));
    if (!tls_) return Ask(std::move(connection));

    ASSIGN_OR_RETURN(const auto tunnel,
                     tls_->Connect(std::move(connection), flags_.link.address.host));
    absl::StatusOr<Report> result = Ask(tunnel->TakePlainSocket());
    // A target refuses our certificate only after the handshake has ended here.
    const absl::Status of_tls = tunnel->Finish();
    if (result.ok() || of_tls.ok()) return result;
    return kvmcore::WithContext(std::string(of_tls.message()), result.status());
  }

  absl::StatusOr<Report> Ask(kvmcore::Fd connection) {
    const kvmcore::ControlRequest request = {
        .method = "PUT",
        .path = kMigrationRoute,
        .body = Body({{"max_pause_ms", flags_.max_pause.count()},
                      {"post_copy", flags_.post_copy},
                      {"patience_ms", flags_.link.patience.count()}}),
        .descriptor = std::make_shared<kvmcore::Fd>(std::move(connection))};
    auto answer = std::async(std::launch::async, kvmcore::CallControl, socket_, request);
    ProgressLine line("migrating");
    while (answer.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
      // Again and again, since ours may still be waiting behind a save.
      if (is_interrupted_) kvmcore::CallControl(socket_, {"DELETE", kMigrationRoute}).IgnoreError();
      if (ProgressLine::visible()) line.Show(Look().Progress());
    }
    ASSIGN_OR_RETURN(const std::string body, answer.get());
    return Report(body);
  }

  const std::string socket_;
  const MigrateFlags flags_;
  EndSignals signals_;
  std::atomic<bool> is_interrupted_ = false;
  std::unique_ptr<Tls> tls_;
};

int Migrate(const std::string& socket, const MigrateFlags& flags) {
  const Address& address = flags.link.address;
  if (address.is_tcp() && address.host.empty()) throw CLI::ValidationError("ADDRESS needs a host");
  if (flags.max_pause.count() == 0 && !flags.post_copy) {
    throw CLI::ValidationError("--max-pause 0 needs --post-copy");
  }
  const std::optional<TlsFiles> tls = flags.link.CheckedTls();

  Mover mover(socket, flags);
  const absl::StatusOr<Report> report = mover.Move(tls);
  if (!report.ok()) return Fail(report.status());
  if (flags.json) {
    PrintJson(report->json());
  } else {
    fmt::print("{}\n", report->Summary());
  }
  std::fflush(stdout);  // After a Ctrl-C that came too late, the mover's end is ours.
  return kSuccess;
}

}  // namespace

void AddCtlMigrate(CLI::App& ctl, const std::shared_ptr<const std::string>& socket, int& status) {
  const auto flags = std::make_shared<MigrateFlags>();
  CLI::App& migrate =
      *ctl.add_subcommand("migrate", "Move the guest to a vmm receive")->fallthrough();
  AddLinkFlags(migrate, "ADDRESS", flags->link);
  AddTime(migrate, "--max-pause", flags->max_pause,
          "Slow the guest until its last changes can be sent in this time (default 300ms)");
  migrate.add_flag(
      "--post-copy", flags->post_copy,
      "Let it run there while the rest of its memory follows, and slow it only for its disks");
  migrate.add_flag("--json", flags->json, "Print JSON");
  migrate.callback([=, &status] { status = Migrate(*socket, *flags); });
}

}  // namespace vmm
