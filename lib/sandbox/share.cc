#include "sandbox/share.h"

#include <fcntl.h>
#include <linux/virtio_fs.h>
#include <linux/virtio_ids.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <future>

#include <absl/strings/strip.h>

#include "base/bits.h"
#include "base/scratch_folder.h"
#include "base/thread.h"
#include "base/unix_socket.h"
#include "confine/thread_filter.h"
#include "devices/virtio/vhost_user_device.h"
#include "sandbox/tool.h"

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;

// Debian 12's virtiofsd cannot be told to only read, so it gets a mount that allows no more. It
// runs in a mount namespace of its own, where any directory will do for that. Its listener is its
// input.
constexpr auto kMountAndServe = R"(
if [ "$2" = rw ]; then
  mount --rbind -- "$1" /tmp
else
  mount --bind -- "$1" /tmp || { echo "does a read-only share have a mount below it?"; exit 1; }
  mount -o remount,bind,ro /tmp
fi
exec "$0" --fd=3 -o source=/tmp,cache=auto,xattr,log_level=err --rlimit-nofile=0 3<&0 </dev/null)";

absl::StatusOr<std::string> FindVirtiofsd() {
  for (const char* path : {"/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"}) {
    if (access(path, X_OK) == 0) return path;
  }
  return FailedPrecondition("a share needs virtiofsd; Debian 12 has it in qemu-system-common");
}

// Debian 12's virtiofsd insists on leaving its groups, which no user can do in a namespace of their
// own. So it is started from a thread whose filter only says that it has.
absl::StatusOr<Tool> StartKeepingGroups(const Tool::Launch& launch) {
  const auto start = [&]() -> absl::StatusOr<Tool> {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return ErrnoError("cannot start virtiofsd");
    RETURN_IF_ERROR(confine::ThreadFilter::Skipping(SYS_setgroups).Install());
    return Tool::Start(launch);
  };
  std::packaged_task<absl::StatusOr<Tool>()> task(start);
  RETURN_IF_ERROR(StartThread("virtiofsd", [&] { task(); }).status());  // It is joined at once.
  return task.get_future().get();
}

// The daemon is no child of ours, since a confined process could not wait for it.
absl::StatusOr<Tool> StartVirtiofsd(const fs::path& directory, bool read_only, int listener) {
  ASSIGN_OR_RETURN(const std::string daemon, FindVirtiofsd());
  std::vector<std::string> command = {"setsid", "--fork", "unshare", "--mount"};
  if (geteuid() != 0) command.emplace_back("--map-root-user");
  command.insert(command.end(),
                 {"sh", "-ec", kMountAndServe, daemon, directory, read_only ? "ro" : "rw"});
  fcntl(listener, F_SETFL, 0);  // It expects to block.
  const Tool::Launch launch = {.command = command, .package = "util-linux", .input = listener};
  ASSIGN_OR_RETURN(Tool tool, geteuid() == 0 ? Tool::Start(launch) : StartKeepingGroups(launch));
  RETURN_IF_ERROR(tool.Wait());
  return tool;
}

}  // namespace

absl::StatusOr<std::shared_ptr<VirtioDevice>> OpenShare(const Share& share,
                                                        const std::string& tag) {
  const std::string name = "the share " + Quote(share.host.native());
  std::error_code error;
  const fs::path directory = canonical(share.host, error);
  if (error) return ErrnoStatus(error.value(), "cannot open " + name);
  if (!is_directory(directory, error)) return InvalidArgument("{} is not a directory", name);

  // We are the one caller that it takes, so that it ends when we do, whatever happens.
  ASSIGN_OR_RETURN(const auto folder, ScratchFolder::Create("/tmp"));
  ASSIGN_OR_RETURN(auto listener, UnixListener::Create(folder->path() / "socket"));
  ASSIGN_OR_RETURN(Fd socket, ConnectTo(folder->path() / "socket"));
  ASSIGN_OR_RETURN(const Tool daemon, StartVirtiofsd(directory, share.read_only, listener->fd()));
  listener.reset();

  absl::StatusOr<std::unique_ptr<VhostUserLink>> link =
      VhostUserLink::Adopt(std::move(socket), name);
  if (!link.ok()) {
    const std::string why = daemon.LastWords();
    if (why.empty()) return link.status();
    return FailedPrecondition("virtiofsd cannot serve {}: {}", name, Quote(why));
  }

  virtio_fs_config config{};
  tag.copy(reinterpret_cast<char*>(config.tag), sizeof(config.tag));
  config.num_request_queues = 1;
  constexpr uint16_t kQueues = 2;  // That one, after the one for urgent requests.
  return MakeVhostUserDevice(
      *std::move(link), {.name = name, .type = VIRTIO_ID_FS, .queues = kQueues}, StringOf(config));
}

// The host's path may have colons in it, and the guest's begins with a slash.
absl::StatusOr<Share> ParseShare(const std::string& text) {
  Share share;
  absl::string_view rest = text;
  share.read_only = absl::ConsumeSuffix(&rest, ",ro") || absl::ConsumeSuffix(&rest, ":ro");
  if (!share.read_only && !absl::ConsumeSuffix(&rest, ",rw")) absl::ConsumeSuffix(&rest, ":rw");
  const size_t colon = rest.rfind(":/");
  if (colon == absl::string_view::npos || colon == 0) {
    return InvalidArgument("expected DIR:/PATH or DIR:/PATH,ro, not {}", Quote(text));
  }
  share.host = std::string(rest.substr(0, colon));
  share.guest = std::string(rest.substr(colon + 1));
  return share;
}

}  // namespace kvmcore::sandbox
