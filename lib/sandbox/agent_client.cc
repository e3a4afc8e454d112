#include "sandbox/agent_client.h"

#include <sys/random.h>

#include <thread>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>

#include "devices/vsock/vsock.h"
#include "machine/vsock_call.h"
#include "sandbox/agent_line.h"
#include "sandbox/remote_command.h"
#include "sandbox/wire/tree.h"
#include "snapshot/format.h"

namespace kvmcore::sandbox {
namespace {

using wire::Fields;
using wire::Kind;

static_assert(wire::kAgentPort == vsock::kAgentPort);

// It is given up on only when it falls silent, since a copy can take any time.
wire::Line PatientLine(Fd socket, int stopped) {
  return wire::Line(std::move(socket),
                    WaitUntil([] { return DeadlineAfter(kAgentPatience); }, stopped));
}

void Begin(wire::Line& line, Kind kind, const Fields& request) {
  line.Send(kind, NewRequest().bytes() + request.bytes());
  Expect(line, Kind::kAccepted);
}

void SendFile(wire::Line& line, std::string_view bytes, uint32_t mode) {
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  line.Send(Kind::kFile, Fields().Add("mode", mode).Add("seconds", now));
  for (size_t at = 0; at < bytes.size(); at += wire::kDataSize) {
    line.Send(Kind::kData, bytes.substr(at, wire::kDataSize));
  }
  line.Send(Kind::kEnd);
}

// If the agent hangs up on what `send` sends, its last message says why.
void SendAndExpectDone(wire::Line& line, absl::FunctionRef<void()> send) {
  try {
    send();
  } catch (const wire::Error& error) {
    if (error.number() != ECONNRESET) throw;
  }
  Expect(line, Kind::kDone);
}

absl::StatusOr<std::string> ReceiveFile(wire::Line& line, const std::string& name) {
  const auto next = [&] { return wire::ThrowIfFailed(line.Receive()); };
  if (next().kind != Kind::kFile) return InvalidArgument("{} is a directory", Quote(name));
  std::string bytes;
  for (wire::Frame frame = next(); frame.kind != Kind::kEnd; frame = next()) {
    if (frame.kind != Kind::kData || frame.body.empty()) wire::ThrowBadMessage();
    if (bytes.size() + frame.body.size() > kMaxGathered) {
      return ResourceExhausted("{} is over {}; copy it out", Quote(name), FormatSize(kMaxGathered));
    }
    bytes += frame.body;
  }
  Expect(line, Kind::kDone);
  return bytes;
}

}  // namespace

bool HasAgent(const MachineConfig& config) { return config.vsock && config.vsock->has_agent; }

MacAddress RandomMacAddress() {
  MacAddress mac{};
  std::ignore = getrandom(mac.data(), mac.size(), 0);
  mac[0] = 0x02;
  return mac;
}

absl::Status CheckHostName(const std::string& name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
  };
  if (!name.empty() && name.size() <= 64 && std::ranges::all_of(name, is_allowed))
    return absl::OkStatus();
  return InvalidArgument(
      "a host name has 1 to 64 letters, digits, hyphens and dots, and {} does not", Quote(name));
}

absl::Status CheckIdentity(const CloneIdentity& identity, const MachineConfig& config) {
  if (!HasAgent(config)) {
    return FailedPrecondition("the guest has no agent, as it was not started with a root image");
  }
  if (!identity.hostname.empty()) RETURN_IF_ERROR(CheckHostName(identity.hostname));
  if (!identity.mac) return absl::OkStatus();
  if (config.networks.empty())
    return InvalidArgument("the guest has no network card to give a MAC address");
  const bool is_of_one_card = ((*identity.mac)[0] & 1) == 0 && *identity.mac != MacAddress();
  return is_of_one_card ? absl::OkStatus()
                        : InvalidArgument("a card's MAC address is neither zeros nor a group's");
}

absl::StatusOr<AgentClient> AgentClient::Of(Machine& machine) {
  ASSIGN_OR_RETURN(const int stopped, machine.StoppedDescriptor());
  return AgentClient([&machine] { return DialVsock(machine, wire::kAgentPort); }, stopped);
}

absl::StatusOr<Fd> AgentClient::Connect(std::chrono::steady_clock::time_point deadline) const {
  constexpr std::chrono::microseconds kLongestPause(20'000);
  for (std::chrono::microseconds pause(500);; pause = std::min(pause + pause / 4, kLongestPause)) {
    ASSIGN_OR_RETURN(Fd socket, dial_());
    absl::Status answered = AwaitVsockAnswer(socket, deadline, stopped_);
    if (answered.ok()) return socket;
    if (!absl::IsUnavailable(answered)) return answered;
    std::this_thread::sleep_for(pause);
  }
}

absl::Status AgentClient::SetUp(Fields request) const {
  ASSIGN_OR_RETURN(const snapshot::Id half, snapshot::NewId());
  ASSIGN_OR_RETURN(const snapshot::Id other_half, snapshot::NewId());
  ASSIGN_OR_RETURN(Fd socket, Connect(DeadlineAfter(kAgentPatience)));
  return Catching([&] {
    const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
    request.Add("time", now.count()).Add("seed", snapshot::Hex(half) + snapshot::Hex(other_half));
    wire::Line line = PatientLine(std::move(socket), stopped_);
    Begin(line, Kind::kSetUp, request);
    Expect(line, Kind::kDone);
    return absl::OkStatus();
  });
}

absl::Status AgentClient::GreetClone(const CloneIdentity& identity, bool has_only_moved) const {
  Fields request;
  if (has_only_moved) request.Add("only-forward", 1);
  if (!identity.hostname.empty()) request.Add("hostname", identity.hostname);
  if (identity.mac) {
    std::string digits;
    for (const uint8_t byte : *identity.mac) digits += fmt::format("{:02x}", byte);
    request.Add("mac", digits);
  }
  return SetUp(std::move(request));
}

absl::Status AgentClient::Sync() const {
  ASSIGN_OR_RETURN(Fd socket, Connect(DeadlineAfter(kAgentPatience)));
  return Catching([&] {
    wire::Line line = PatientLine(std::move(socket), stopped_);
    Begin(line, Kind::kSync, {});
    Expect(line, Kind::kDone);
    return absl::OkStatus();
  });
}

absl::StatusOr<std::unique_ptr<RunningCommand>> AgentClient::Start(const Command& command) const {
  const auto deadline = DeadlineAfter(PatienceToStart(command));
  ASSIGN_OR_RETURN(Fd socket, Connect(deadline));
  return StartRemoteCommand(std::move(socket), command, deadline, stopped_);
}

absl::Status AgentClient::CopyIn(const std::filesystem::path& host,
                                 const std::string& guest) const {
  ASSIGN_OR_RETURN(Fd socket, Connect(DeadlineAfter(kAgentPatience)));
  return Catching([&] {
    wire::Line line = PatientLine(std::move(socket), stopped_);
    Begin(line, Kind::kCopyIn, Fields().Add("path", guest).Add("name", wire::TopNameOf(host)));
    SendAndExpectDone(line, [&] { SendTree(line, host); });
    return absl::OkStatus();
  });
}

absl::Status AgentClient::CopyOut(const std::string& guest, const std::filesystem::path& host,
                                  uint64_t max_bytes) const {
  ASSIGN_OR_RETURN(Fd socket, Connect(DeadlineAfter(kAgentPatience)));
  return Catching([&] {
    wire::Line line = PatientLine(std::move(socket), stopped_);
    Begin(line, Kind::kCopyOut, Fields().Add("path", guest));
    ReceiveTree(line, {.path = host, .top_name = wire::TopNameOf(guest), .max_bytes = max_bytes});
    Expect(line, Kind::kDone);
    return absl::OkStatus();
  });
}

absl::Status AgentClient::WriteFile(const std::string& guest, std::string_view bytes,
                                    uint32_t mode) const {
  const std::string name = wire::TopNameOf(guest);
  if (name.empty() || guest.ends_with('/'))
    return InvalidArgument("{} names no file", Quote(guest));
  // Given the file's own path, the agent would copy into a directory of that name.
  const std::string parent = guest == name ? "./" : guest.substr(0, guest.size() - name.size());

  ASSIGN_OR_RETURN(Fd socket, Connect(DeadlineAfter(kAgentPatience)));
  return Catching([&] {
    wire::Line line = PatientLine(std::move(socket), stopped_);
    Begin(line, Kind::kCopyIn, Fields().Add("path", parent).Add("name", name).Add("mode", mode));
    SendAndExpectDone(line, [&] { SendFile(line, bytes, mode); });
    return absl::OkStatus();
  });
}

absl::StatusOr<std::string> AgentClient::ReadFile(const std::string& guest) const {
  ASSIGN_OR_RETURN(Fd socket, Connect(DeadlineAfter(kAgentPatience)));
  return Catching([&] {
    wire::Line line = PatientLine(std::move(socket), stopped_);
    Begin(line, Kind::kCopyOut, Fields().Add("path", guest));
    return ReceiveFile(line, guest);
  });
}

}  // namespace kvmcore::sandbox
