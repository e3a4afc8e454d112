// A guest in a `vmm` of its own, which confines itself. Options become its flags, and calls become
// requests to its API.
#include <future>

#include <nlohmann/json.hpp>

#include "base/unix_socket.h"
#include "c/guest.h"
#include "c/vmm_process.h"
#include "control/client.h"
#include "control/route.h"
#include "sandbox/images/shelf.h"
#include "snapshot/format.h"

namespace kvmcore::c {
namespace {

// Children start side by side, but their parent takes only so many connections.
constexpr size_t kForksAtOnce = 8;

absl::Status NeedsThisProcess(std::string_view what) {
  return InvalidArgument("{} is only for a machine in your own process, and not for one in a vmm",
                         what);
}

absl::StatusOr<std::vector<std::string>> FlagsFor(const std::vector<Option>& options) {
  std::vector<std::string> flags;
  for (const Option& option : options) {
    if (option.descriptor) return NeedsThisProcess("a descriptor for " + option.name);
    if (option.storage) return NeedsThisProcess("storage for " + option.name);
    if (option.name == "vmm" || option.name == "api-sock" || option.name == "env") continue;
    // Joined to its name, a value cannot be taken for a flag. An empty one cannot be joined.
    flags.push_back("--" + option.name + (option.value.empty() ? "" : "=" + option.value));
    if (option.value.empty() && !option.is_a_flag) flags.emplace_back();
  }
  return flags;
}

// It has no directory of its own, so that nothing is left if this process is killed.
absl::StatusOr<std::filesystem::path> PlaceForTheSocket(const Settings& settings) {
  if (!settings.api_socket.empty()) return std::filesystem::absolute(settings.api_socket);
  ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
  const std::string name = "kvmcore-" + snapshot::Hex(id);
  const std::filesystem::path usual = absolute(std::filesystem::temp_directory_path()) / name;
  return usual.native().size() <= kMaxSocketPath ? usual : std::filesystem::path("/tmp") / name;
}

class VmmGuest final : public Guest {
 public:
  // `words` are the subcommand and its arguments. The last is the flag that takes the socket.
  static absl::StatusOr<std::unique_ptr<VmmGuest>> Launch(std::vector<std::string> words,
                                                          const Settings& settings) {
    ASSIGN_OR_RETURN(const std::vector<std::string> flags, FlagsFor(settings.options));
    ASSIGN_OR_RETURN(const std::filesystem::path socket, PlaceForTheSocket(settings));
    words.insert(words.begin(), settings.vmm);
    words.push_back(socket.native());
    words.insert(words.end(), flags.begin(), flags.end());
    ASSIGN_OR_RETURN(std::unique_ptr<VmmProcess> process,
                     VmmProcess::Start(std::move(words), settings.sandbox.environment));
    return std::make_unique<VmmGuest>(std::move(process), socket);
  }

  static GuestOr Start(std::vector<std::string> words, const Settings& settings) {
    ASSIGN_OR_RETURN(std::unique_ptr<VmmGuest> guest, Launch(std::move(words), settings));
    absl::Status ready = guest->process_->AwaitReady(settings.cancel);
    if (ready.ok()) return guest;

    guest.reset();
    const bool may_have_left_a_draft =
        settings.cancel.stop_requested() && !settings.sandbox.root.empty();
    if (!may_have_left_a_draft) return ready;
    ASSIGN_OR_RETURN(const auto shelf, sandbox::Shelf::Open(settings.sandbox.image_directory));
    shelf.RemoveAbandonedDrafts();
    return ready;
  }

  VmmGuest(std::unique_ptr<VmmProcess> process, std::filesystem::path socket)
      : process_(std::move(process)), socket_(std::move(socket)) {}

  // A `vmm` that was killed has left its socket. One that answers there is somebody else's.
  ~VmmGuest() override {
    process_.reset();
    std::error_code ignored;
    if (is_socket(socket_, ignored) && !ConnectTo(socket_).ok()) remove(socket_, ignored);
  }

  absl::StatusOr<Children> Fork(size_t count, const Settings& settings) override {
    const std::vector<std::string> words = {"fork", "--api-sock", socket_, "--child-api-sock"};
    Children children;
    while (children.size() < count) {
      std::vector<std::unique_ptr<VmmGuest>> batch(std::min(count - children.size(), kForksAtOnce));
      for (std::unique_ptr<VmmGuest>& child : batch) {
        ASSIGN_OR_RETURN(child, Launch(words, settings));
      }
      for (std::unique_ptr<VmmGuest>& child : batch) {
        RETURN_IF_ERROR(child->process_->AwaitReady(settings.cancel));
        children.push_back(std::move(child));
      }
    }
    return children;
  }

  absl::Status Save(const std::filesystem::path& directory, const SaveOptions& options) override {
    const nlohmann::json place = {{"directory", absolute(directory).native()}};
    nlohmann::json body = {{"diff", options.diff},
                           {"format", options.format == MemoryFormat::kRaw ? "raw" : "packed"},
                           {"with_disks", options.with_disks},
                           {"live", options.live}};
    body.update(place);
    auto saved =
        std::async(std::launch::async, [&] { return Ask("PUT", control::kSnapshotPath, body); });
    while (saved.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
      // Again and again, since ours may still be waiting behind another.
      if (options.cancel.stop_requested())
        Ask("DELETE", control::kSnapshotPath, place).IgnoreError();
    }
    return saved.get();
  }

  absl::Status SetPaused(bool paused) override {
    return Ask("PATCH", "/vm", {{"state", paused ? "Paused" : "Resumed"}});
  }
  absl::Status SetMemoryLimit(uint64_t bytes) override {
    return Ask("PATCH", "/kvmcore/memory-limit", {{"limit_bytes", bytes}});
  }
  absl::Status SetHotplug(uint64_t bytes) override {
    if (bytes % 1_MiB != 0) return InvalidArgument("hot-plugged memory is a whole number of MiB");
    return Ask("PATCH", "/hotplug/memory", {{"requested_size_mib", bytes / 1_MiB}});
  }

  absl::StatusOr<std::string> Counters() override {
    return control::CallUnlessStopped(socket_, {.method = "GET", .path = "/kvmcore/stats"},
                                      ended());
  }
  std::string TakeWarnings() override { return process_->TakeWarnings(); }

  absl::StatusOr<Fd> DialAgent() override { return control::DialAgentThrough(socket_, ended()); }
  absl::StatusOr<Machine*> InThisProcess(std::string_view what) override {
    return NeedsThisProcess(what);
  }

  void Stop() override { process_->Stop(); }
  int ended() const override { return process_->ended(); }
  absl::StatusOr<StopReason> Outcome() override { return process_->Outcome(); }

 private:
  absl::Status Ask(const char* method, std::string_view path, const nlohmann::json& body) const
      try {
    const ControlRequest request = {
        .method = method, .path = std::string(path), .body = body.dump()};
    return control::CallUnlessStopped(socket_, request, ended()).status();
  } catch (const nlohmann::json::type_error&) {
    return NeedsThisProcess("a name that is not UTF-8");
  }

  std::unique_ptr<VmmProcess> process_;
  const std::filesystem::path socket_;
};

}  // namespace

// With no entry point, a sandbox runs no command of its image's, and waits for ours.
GuestOr BootInVmm(const Settings& settings) {
  if (settings.sandbox.root.empty()) return VmmGuest::Start({"run", "--api-sock"}, settings);
  return VmmGuest::Start({"run", "--entrypoint", "", "--api-sock"}, settings);
}

GuestOr RestoreInVmm(const std::string& snapshot, const Settings& settings) {
  const std::string not_a_flag = snapshot.starts_with('-') ? "./" + snapshot : snapshot;
  return VmmGuest::Start({"restore", not_a_flag, "--api-sock"}, settings);
}

}  // namespace kvmcore::c
