// Snapshots through Firecracker's routes.
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <regex>

#include "kvmcore/machine/machine.h"
#include "support/api.h"
#include "support/pipe.h"
#include "support/snapshots.h"
#include "support/sockets.h"

namespace kvmcore {
namespace {

struct SnapshotRoutes : testing::Test {
  std::string Path(const std::string& name) const { return shelf.directory.path() / name; }
  // What the `counter` guest had reached.
  uint64_t CountIn(const std::string& name) const {
    std::array<uint64_t, 512> page{};
    Must(ImageOf(shelf[name])->Read(4_MiB, std::as_writable_bytes(std::span(page))));
    return page[0];
  }
  static absl::Status Create(const ServedVmm& vmm, const SnapshotFiles& files,
                             const std::string& type = "Diff") {
    const std::string body =
        fmt::format(R"({{"snapshot_path": "{}", "mem_file_path": "{}", "snapshot_type": "{}"}})",
                    files.state.native(), files.memory.native(), type);
    return vmm.Call("PUT", "/snapshot/create", body).status();
  }
  absl::Status Load(const ServedVmm& vmm, const std::string& type,
                    const std::string& backend) const {
    const std::string body = fmt::format(R"({{"snapshot_path": "{}", "track_dirty_pages": true,
        "mem_backend": {{"backend_type": "{}", "backend_path": "{}"}}}})",
                                         shelf["base"].state.native(), type, backend);
    return vmm.Call("PUT", "/snapshot/load", body).status();
  }
  void SaveACounter() const {
    ServedVmm vmm({VmmPath(), "run", "--kernel", GuestPath("counter"), "--memory", "16"});
    vmm.process.AwaitOutput("counting");
    Must(Create(vmm, shelf["base"]));
  }
  // Resumes a guest that was loaded as paused.
  void ExpectItToCountOn(const ServedVmm& vmm, const std::string& type) const {
    EXPECT_OK(Create(vmm, shelf["same"], type));
    EXPECT_EQ(CountIn("same"), CountIn("base"));
    EXPECT_EQ(vmm.Ctl({"resume"}).status, 0);
    EXPECT_TRUE(Eventually([&] {
      return Create(vmm, shelf["later"], type).ok() && CountIn("later") > CountIn("base");
    }));
  }

  const SnapshotShelf shelf;
};

TEST_F(SnapshotRoutes, LoadsAFile) {
  SaveACounter();
  EXPECT_EQ(file_size(shelf["base"].memory), 16_MiB);
  const ServedVmm vmm({VmmPath()});
  EXPECT_THAT(Load(vmm, "File", Path("none")), FailsWith("No such file"));
  ASSERT_OK(Load(vmm, "File", shelf["base"].memory));
  ExpectItToCountOn(vmm, "Diff");
  EXPECT_THAT(Must(Snapshot::Open(shelf["same"])).info().parents,
              ElementsAre(shelf["base"].memory));
}

TEST_F(SnapshotRoutes, RelativePathsAndBootArgumentsStayAsTheyWereGiven) {
  const auto vmm_in = [&](const std::string& directory) {
    create_directory(shelf.directory.path() / directory);
    shelf.directory.Write(directory + "/rootfs.ext4", "data");
    return std::make_unique<ServedVmm>(
        std::vector<std::string>{"env", "--chdir", Path(directory), VmmPath()});
  };
  const auto base = vmm_in("base");
  Must(base->Call("PUT", "/boot-source",
                  fmt::format(R"({{"kernel_image_path": "{}", "boot_args": "as given"}})",
                              GuestPath("counter"))));
  Must(base->Call("PUT", "/drives/a",
                  R"({"drive_id": "a", "path_on_host": "rootfs.ext4", "is_root_device": false})"));
  Must(base->Call("PUT", "/vsock", R"({"guest_cid": 3, "uds_path": "v.sock"})"));
  Must(base->Call("PUT", "/actions", R"({"action_type": "InstanceStart"})"));
  ASSERT_OK(Create(*base, shelf["base"], "Full"));

  // The first still has its disk locked and its socket bound.
  const auto clone = vmm_in("clone");
  ASSERT_OK(Load(*clone, "File", shelf["base"].memory));
  EXPECT_TRUE(std::filesystem::exists(Path("clone/v.sock")));
  EXPECT_THAT(
      Must(clone->Call("GET", "/vm/config")),
      AllOf(HasSubstr(R"("path_on_host":"rootfs.ext4")"), HasSubstr(R"("boot_args":"as given")")));
}

TEST_F(SnapshotRoutes, ASaveOverTheMachinesOwnFilesIsRefused) {
  const std::string disk = shelf.directory.Write("disk", "data");
  const std::string kernel = shelf.directory.Write("kernel", ReadFile(GuestPath("counter")));
  std::filesystem::create_symlink(disk, Path("link"));
  const ServedVmm vmm({VmmPath(), "run", "--kernel", kernel, "--disk", disk});
  for (const std::string& target : {disk, Path("link"), kernel}) {
    const std::string before = ReadFile(target);
    EXPECT_FALSE(Create(vmm, {.state = Path("other"), .memory = target}, "Full").ok());
    EXPECT_FALSE(Create(vmm, {.state = target, .memory = Path("other")}, "Full").ok());
    EXPECT_EQ(ReadFile(target), before);
  }
}

// What a handler for Firecracker is sent.
struct HandOver {
  explicit HandOver(const Fd& listener) : peer(Accept(listener)) {
    iovec room = {regions.data(), regions.size() - 1};
    std::array<int, CMSG_SPACE(sizeof(int)) / sizeof(int)> control{};
    msghdr message = {nullptr, 0, &room, 1, control.data(), sizeof(control), 0};
    MustSucceed(recvmsg(peer.get(), &message, MSG_CMSG_CLOEXEC), "recvmsg");
    faults = Fd(control[CMSG_LEN(0) / sizeof(int)]);
  }

  void AwaitFault() const {
    pollfd ready = {.fd = faults.get(), .events = POLLIN, .revents = 0};
    poll(&ready, 1, -1);
  }

  Fd peer;
  std::array<char, 1000> regions{};
  Fd faults;
};

void HandleFaults(const std::stop_token& stop, const Fd& listener, const std::string& file) {
  const HandOver given(listener);
  std::cmatch base;
  ASSERT_TRUE(std::regex_search(
      given.regions.data(), base,
      std::regex(R"("base_host_virt_addr":(\d+),"size":16777216,"offset":0,"page_size":4096)")));
  const int faults = given.faults.get();
  for (pollfd ready = {faults, POLLIN, 0}; !stop.stop_requested(); poll(&ready, 1, 10)) {
    uffd_msg fault{};
    if (read(faults, &fault, sizeof(fault)) < 0) continue;
    char byte = 0;
    EXPECT_LT(recv(given.peer.get(), &byte, 1, MSG_DONTWAIT), 0) << "the socket has closed";
    const uint64_t page = fault.arg.pagefault.address / 4096 * 4096;
    uffdio_copy copy = {page, AddressOf(&file[page - std::stoull(base[1])]).value(), 4096, 0, 0};
    ioctl(faults, UFFDIO_COPY, &copy);
  }
}

TEST_F(SnapshotRoutes, LoadsThroughAFaultHandler) {
  SaveACounter();
  const Fd listener = Endpoint::Unix(Path("handler")).Listen();
  const std::jthread handler(HandleFaults, std::cref(listener), ReadFile(shelf["base"].memory));
  const ServedVmm vmm({VmmPath()});
  ASSERT_OK(Load(vmm, "Uffd", Path("handler")));
  ExpectItToCountOn(vmm, "Full");
}

// In a PID namespace of its own, as in a jail, where that is allowed and the kernel can tell of a
// process outside it.
std::vector<std::string> JailedIfPossible(const std::string& program) {
  constexpr int kPeerPidfd = 77;
  const Fd probe = Endpoint::Unix("").Open();
  int pidfd = -1;
  socklen_t size = sizeof(pidfd);
  getsockopt(probe.get(), SOL_SOCKET, kPeerPidfd, &pidfd, &size);  // It has no peer, and fails.
  if (errno == ENOPROTOOPT || Execute({"unshare", "--pid", "true"}).status != 0) return {program};
  return {"unshare", "--pid", "--fork", "--kill-child", program};
}

TEST_F(SnapshotRoutes, AFaultHandlerThatDiesStopsTheMachineWithAnError) {
  SaveACounter();
  const Endpoint endpoint = Endpoint::Unix(Path("handler"));
  const Pipe listening;
  const pid_t handler = MustSucceed(fork(), "fork");
  if (handler == 0) {
    const Fd listener = endpoint.Listen();
    listening.Write("!");
    HandOver(listener).AwaitFault();
    _exit(0);
  }
  char byte = 0;
  MustSucceed(read(listening.reader.get(), &byte, 1), "read");

  ServedVmm vmm(JailedIfPossible(VmmPath()));
  Load(vmm, "Uffd", Path("handler")).IgnoreError();  // KVM may touch memory even now.
  vmm.Ctl({"resume"});
  const Outcome outcome = vmm.process.Wait();
  waitpid(handler, nullptr, 0);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("handler' has died"));
}

TEST_F(SnapshotRoutes, AStopEndsASaveThatWaitsForASilentHandler) {
  SaveACounter();
  const Fd listener = Endpoint::Unix(Path("handler")).Listen();
  ServedVmm vmm({VmmPath()});
  ASSERT_OK(Load(vmm, "Uffd", Path("handler")));
  const HandOver given(listener);
  auto save = std::async(std::launch::async, [&] { return Create(vmm, shelf["next"], "Full"); });
  given.AwaitFault();
  EXPECT_EQ(vmm.Ctl({"stop"}).status, 0);
  vmm.process.Wait();
  EXPECT_FALSE(save.get().ok());
  EXPECT_FALSE(exists(shelf["next"].state));
}

TEST_F(SnapshotRoutes, TheDestructorEndsAGuestThatWaitsForASilentHandler) {
  SaveACounter();
  const Fd listener = Endpoint::Unix(Path("handler")).Listen();
  const Snapshot snapshot = Must(Snapshot::Open({.state = shelf["base"].state, .memory = {}}));
  auto machine =
      Must(Machine::Restore(snapshot, snapshot.config(), {.fault_handler = Path("handler")}));
  const HandOver given(listener);
  ASSERT_OK(machine->Start());
  given.AwaitFault();
  machine.reset();
  EXPECT_EQ(Receive(given.peer, 1), "");
}

}  // namespace
}  // namespace kvmcore
