#include "devices/vsock/kind.h"

#include <seccomp.h>
#include <sys/socket.h>

#include "base/flat_buffer.h"
#include "devices/vsock/vsock.h"
#include "vsock_generated.h"

namespace kvmcore::vsock {
namespace {

class VsockKind final : public DeviceKind<VsockConfig> {
 public:
  std::string_view name() const override { return "vsock"; }

  absl::StatusOr<std::shared_ptr<BuiltInDevice>> Open(const VsockConfig& config) const override {
    return vsock::Open(config);
  }

  void Declare(const VsockConfig* config, confine::Needs& needs) const override {
    confine::DeclareUnixListener(needs);
    constexpr confine::Argument kUnix = {.index = 0, .value = AF_UNIX};
    constexpr confine::Argument kStream = {.index = 1, .value = SOCK_STREAM, .mask = 0xf};
    needs.to_run.Allow({SCMP_SYS(shutdown), SCMP_SYS(setsockopt)});

    // For our own calls to the guest.
    if (config == nullptr || config->has_agent) {
      needs.to_run.Allow(SCMP_SYS(socketpair), {kUnix, kStream});
      needs.to_run.Allow({SCMP_SYS(sendmsg)});
    }
    if (config != nullptr && config->socket.empty()) return;

    // For its socket, and the guest's calls to the host.
    if (config != nullptr) needs.to_set_up.AllowSocketAt(config->socket);
    needs.to_run.Allow(SCMP_SYS(socket), {kUnix, kStream});
    needs.to_run.Allow({SCMP_SYS(connect)});
  }

  DeviceRecord Split(const VsockConfig& config) const override {
    saved::ShapeT shape;
    shape.guest_cid = config.guest_cid;
    shape.has_agent = config.has_agent;
    saved::BindingT binding;
    binding.socket = config.socket;
    return {.shape = Pack(shape), .binding = Pack(binding)};
  }

  absl::StatusOr<VsockConfig> Join(const DeviceRecord& record) const override {
    ASSIGN_OR_RETURN(const auto shape, Unpack<saved::ShapeT>(record.shape));
    ASSIGN_OR_RETURN(const auto binding, Unpack<saved::BindingT>(record.binding));
    return VsockConfig{
        .socket = binding.socket, .guest_cid = shape.guest_cid, .has_agent = shape.has_agent};
  }

  void MakePathsAbsolute(VsockConfig& config) const override {
    std::error_code ignored;
    config.socket = absolute(config.socket, ignored);
  }

  void Inherit(const VsockConfig& saved, VsockConfig& given) const override {
    given.has_agent = saved.has_agent;
  }

  absl::Status CheckRestore(const VsockConfig& saved, const VsockConfig& given) const override {
    if (saved.guest_cid == given.guest_cid) return absl::OkStatus();
    return InvalidArgument("a restore cannot change the vsock CID");
  }

  DeviceFlag flag() const override {
    return {.name = "--vsock",
            .value_name = "SOCKET",
            .help = "Reach the guest's vsock ports through this Unix socket",
            .rebinds = true};
  }

  absl::StatusOr<VsockConfig> ParseFlag(const std::string& value) const override {
    if (value.empty()) return InvalidArgument("the file name is empty");
    return VsockConfig{.socket = value};
  }

  absl::Status Rebind(const VsockConfig& from_flag, VsockConfig& saved) const override {
    saved.socket = from_flag.socket;
    return absl::OkStatus();
  }
};

}  // namespace

const DeviceKind<VsockConfig>& Kind() {
  static const VsockKind kind;
  return kind;
}

}  // namespace kvmcore::vsock
