// Joins the server to the routes.
#include "kvmcore/control/control.h"

#include <fcntl.h>
#include <poll.h>

#include <shared_mutex>

#include <absl/strings/ascii.h>

#include "control/agent_route.h"
#include "control/client.h"
#include "control/describe.h"
#include "control/fork_route.h"
#include "control/http.h"
#include "control/routes.h"

namespace kvmcore {
namespace {

using namespace control;  // NOLINT(google-build-using-namespace)

constexpr size_t kMaxConfigFile = 1_MiB;

// The file may be a pipe that has no writer yet, or a silent one. Nothing if `stop` comes first.
absl::StatusOr<std::optional<std::string>> ReadConfigFile(const std::filesystem::path& path,
                                                          const Event& stop) {
  const std::string name = Quote(path.native());
  const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) return ErrnoError("cannot read {}", name);
  std::string text;
  while (text.size() <= kMaxConfigFile) {
    std::array<pollfd, 2> ready = {{{stop.fd(), POLLIN, 0}, {file.get(), POLLIN, 0}}};
    TEMP_FAILURE_RETRY(poll(ready.data(), ready.size(), -1));
    if (ready[0].revents != 0) return std::nullopt;
    std::array<char, 4096> buffer;
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return text;
    if (count < 0 && errno != EAGAIN) return ErrnoError("cannot read {}", name);
    if (count > 0) text.append(buffer.data(), count);
  }
  return OutOfRange("{} is over {}", name, FormatSize(kMaxConfigFile));
}

class ApiControl final : public Control {
 public:
  ApiControl(const ControlOptions& options, std::unique_ptr<UnixListener> listener)
      : max_body_size_(options.max_body_size),
        restartable_(options.restartable),
        listener_(std::move(listener)),
        instance_(options) {}
  // A save that is under way would keep the server from ending.
  ~ApiControl() override {
    const std::shared_lock lock(restart_mutex_);
    if (Machine* machine = instance_.machine()) machine->Stop();
  }

  absl::Status Prepare(const ControlOptions& options) {
    RETURN_IF_ERROR(stopping_.status());
    return instance_.confinement().BeforeSetUp(options);
  }

  absl::StatusOr<std::string> Call(const ControlRequest& request) override {
    ASSIGN_OR_RETURN(Answer answer, Handle(request));
    return std::move(answer.body);
  }

  absl::Status StartFromFile(const std::filesystem::path& path) override {
    ASSIGN_OR_RETURN(const std::optional<std::string> text, ReadConfigFile(path, stopping_));
    if (!text) return absl::OkStatus();
    const absl::Status applied = ApplyConfigFile(instance_, *text);
    return Logged(applied.ok() ? instance_.Boot() : WithContext(Quote(path.native()), applied));
  }

  MachineConfig config() const override { return instance_.settings().machine; }

  absl::Status Restart() override {
    if (!restartable_) return FailedPrecondition("this was not made to be restartable");
    const std::unique_lock lock(restart_mutex_);
    return Logged(instance_.Restart());
  }

  absl::Status Start(std::unique_ptr<Machine> machine) override {
    return instance_.Start(std::move(machine));
  }

  absl::Status Serve() override {
    if (listener_ && !server_) {
      ASSIGN_OR_RETURN(server_,
                       HttpServer::Start(*listener_, max_body_size_,
                                         std::bind_front(&ApiControl::Reply, this), IsUrgent));
    }
    return instance_.confinement().AfterSetUp();
  }

  Machine* AwaitMachine() override { return instance_.AwaitMachine(); }
  void Stop() override {
    stopping_.Signal();
    instance_.Stop();
  }

 private:
  absl::Status Logged(absl::Status status) {
    if (!status.ok()) instance_.log().Write(Level::kError, std::string(status.message()));
    return status;
  }

  absl::StatusOr<Answer> Handle(const ControlRequest& request) {
    const std::shared_lock lock(restart_mutex_);
    return Dispatch(instance_, request);
  }

  HttpReply Reply(const absl::StatusOr<ControlRequest>& request) {
    absl::StatusOr<Answer> answer = request.ok() ? Handle(*request) : request.status();
    const std::string what =
        request.ok() ? fmt::format("{} {}", request->method, request->path) : "a request";
    instance_.metrics().CountRequest(request.ok() ? &*request : nullptr, !answer.ok());
    if (!answer.ok()) {
      const std::string why(answer.status().message());
      instance_.log().Write(Level::kError, fmt::format("{} failed: {}", what, why), kApiModule);
      return {.status = 400, .body = DescribeFault(answer.status())};
    }
    instance_.log().Write(Level::kInfo, what + " succeeded", kApiModule);
    HttpReply reply = {.status = answer->body.empty() ? 204U : 200U, .body = answer->body};
    if (!answer->descriptors.empty()) {
      reply.descriptors = std::make_shared<std::vector<Fd>>(std::move(answer->descriptors));
    }
    return reply;
  }

  const uint32_t max_body_size_;
  const bool restartable_;
  const Event stopping_;
  std::shared_mutex restart_mutex_;  // Requests share it, and so never see a machine go.
  const std::unique_ptr<UnixListener> listener_;
  Instance instance_;
  std::unique_ptr<HttpServer> server_;
};

absl::StatusOr<Answer> AskFor(const std::filesystem::path& socket, const ControlRequest& request,
                              int stopped = -1) {
  ASSIGN_OR_RETURN(HttpReply reply, HttpCall(socket, request, stopped));
  if (reply.status / 100 == 2) {
    return Answer{.body = std::move(reply.body), .descriptors = std::move(*reply.descriptors)};
  }
  absl::StatusOr<Fields> fault = Fields::Parse(reply.body);
  const std::optional<std::string> message =
      fault.ok() ? fault->Text("fault_message") : std::nullopt;
  return FailedPrecondition("{}", message.value_or(fmt::format("HTTP status {}", reply.status)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Control>> Control::Create(const ControlOptions& options) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (options.id.empty() || options.id.size() > 64 || !std::ranges::all_of(options.id, allowed)) {
    return InvalidArgument("an id has 1 to 64 letters, digits and hyphens, and {} does not",
                           Quote(options.id));
  }
  std::unique_ptr<UnixListener> listener;
  if (!options.socket.empty()) {
    ASSIGN_OR_RETURN(listener, UnixListener::Create(options.socket));
  }
  auto control = std::make_unique<ApiControl>(options, std::move(listener));
  RETURN_IF_ERROR(control->Prepare(options));
  return control;
}

absl::StatusOr<std::string> CallControl(const std::filesystem::path& socket,
                                        const ControlRequest& request) {
  return control::CallUnlessStopped(socket, request, -1);
}

absl::StatusOr<std::string> control::CallUnlessStopped(const std::filesystem::path& socket,
                                                       const ControlRequest& request, int stopped) {
  ASSIGN_OR_RETURN(Answer answer, AskFor(socket, request, stopped));
  return std::move(answer.body);
}

absl::StatusOr<Fd> control::DialAgentThrough(const std::filesystem::path& socket, int stopped) {
  ASSIGN_OR_RETURN(Answer answer,
                   AskFor(socket, {.method = "PUT", .path = std::string(kAgentPath)}, stopped));
  if (answer.descriptors.empty()) return ResourceExhausted("out of descriptors; raise ulimit -n");
  return std::move(answer.descriptors[0]);
}

absl::StatusOr<Snapshot> CaptureThroughControl(const std::filesystem::path& socket) {
  ASSIGN_OR_RETURN(Answer answer,
                   AskFor(socket, {.method = "PUT", .path = std::string(kForkPath)}));
  return TakeOverFork(std::move(answer));
}

}  // namespace kvmcore
