#include "confine/seccomp.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/io_ring.h"
#include "confine/thread_filter.h"
#include "control/http.h"
#include "kvm/uapi.h"
#include "kvmcore/base/fd.h"
#include "machine/needs.h"
#include "snapshot/needs.h"
#include "support/must.h"
#include "support/testing.h"

namespace kvmcore::confine {
namespace {

// The features of a running process.
struct Privileges {
  bool api = false;
  bool vsock = false;
  bool user_network = false;
  bool cache = false;
};

absl::Status Confine(const Privileges& has) {
  Needs needs;
  DeclareProcess(needs);
  MachineConfig config;
  if (has.vsock) config.vsock = VsockConfig{"socket"};
  if (has.user_network) config.networks = {{UserNetwork()}};
  if (has.cache) config.cache = CacheOptions();
  DeclareMachine(config, needs);
  if (has.api) {
    control::HttpServer::Declare(needs);
    snapshot::DeclareFiles(needs);
  }
  return InstallFilter(needs.to_run);
}

// No call here has arguments with which it could do anything.
struct Call {
  int64_t number;
  std::array<int64_t, 3> arguments = {-1, 0, 0};
};

// Makes it in a confined child, whose exit status is then `errno`.
[[noreturn]] void Try(const Privileges& privileges, const Call& call) {
  Must(Confine(privileges));
  const auto [first, second, third] = call.arguments;
  _exit(syscall(call.number, first, second, third, 0, 0, 0) < 0 ? errno : 0);
}

void ExpectStopped(const Privileges& privileges, const Call& call) {
  EXPECT_EXIT(Try(privileges, call), testing::KilledBySignal(SIGSYS), "") << call.number;
}

TEST(Confinement, SomeCallsAreNeverAllowed) {
  for (const Call& call : std::vector<Call>{{SYS_execve},
                                            {SYS_clone, {CLONE_SIGHAND}},
                                            {SYS_ptrace},
                                            {SYS_mount},
                                            {SYS_kill, {getpid(), 0}},
                                            {SYS_tgkill, {getpid(), getpid(), 0}},
                                            {SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}},
                                            {SYS_mprotect, {0, 0, PROT_EXEC}},
                                            {SYS_io_uring_setup},
                                            {SYS_io_uring_register},
                                            {SYS_userfaultfd},
                                            {SYS_ioctl, {-1, TIOCSTI}},
                                            {SYS_ioctl, {-1, KVM_CREATE_VM}},
                                            {SYS_fcntl, {-1, F_SETOWN}},
                                            {SYS_fcntl, {-1, F_SETFL, O_ASYNC}},
                                            {SYS_socket, {AF_NETLINK, SOCK_DGRAM, -1}}}) {
    ExpectStopped({.api = true, .vsock = true, .user_network = true, .cache = true}, call);
  }
}

TEST(Confinement, OthersAreAllowedOnlyForWhatNeedsThem) {
  struct Case {
    Call call;
    Privileges with;
    Privileges without;
    int error;
  };
  for (const auto& [call, with, without, error] : std::vector<Case>{
           {{SYS_mkdirat},
            {.api = true},
            {.vsock = true, .user_network = true, .cache = true},
            EFAULT},
           {{SYS_openat, {-1, 0, O_WRONLY}}, {.api = true}, {.user_network = true}, EFAULT},
           {{SYS_socket, {AF_UNIX, SOCK_STREAM}},
            {.vsock = true},
            {.api = true, .user_network = true, .cache = true},
            0},
           {{SYS_socket, {AF_INET, SOCK_DGRAM}},
            {.user_network = true},
            {.api = true, .vsock = true, .cache = true},
            0},
           {{SYS_unlinkat}, {.vsock = true}, {.user_network = true, .cache = true}, EFAULT}}) {
    EXPECT_EXIT(Try(with, call), testing::ExitedWithCode(error), "") << call.number;
    ExpectStopped(without, call);
  }
  EXPECT_EXIT(Try({}, {SYS_openat}), testing::ExitedWithCode(EACCES), "");
}

TEST(Confinement, AThreadsFilterStopsWhatOnlyOthersNeed) {
  const auto try_on_a_thread = [](int64_t number, bool is_narrowed) {
    Needs thread;
    DeclareProcess(thread);
    Needs process = thread;
    snapshot::DeclareFiles(process);
    const ThreadFilter filter(process.to_run, thread.to_run);
    ThreadFilter::Declare(process.to_run);
    Must(InstallFilter(process.to_run));
    const auto make_the_call = [number] { _exit(syscall(number, -1, 0, 0, 0) < 0 ? errno : 0); };
    std::thread([&] {
      Must(filter.Install());
      if (is_narrowed) make_the_call();
    }).join();
    make_the_call();
  };
  EXPECT_EXIT(try_on_a_thread(SYS_mkdirat, false), testing::ExitedWithCode(EFAULT), "");
  EXPECT_EXIT(try_on_a_thread(SYS_mkdirat, true), testing::KilledBySignal(SIGSYS), "");
  EXPECT_EXIT(try_on_a_thread(SYS_openat, true), testing::ExitedWithCode(EACCES), "");
  EXPECT_EXIT(try_on_a_thread(SYS_read, true), testing::ExitedWithCode(EBADF), "");
}

TEST(Confinement, ANameServerMayNameItsInterface) {
  EXPECT_EXIT(
      (Must(Confine({.user_network = true})), _exit(static_cast<int>(if_nametoindex("lo")))),
      testing::ExitedWithCode(0), "");
}

// Goes behind the ring's back, as an intruder would, and returns the result of one operation.
int Submit(uint8_t operation) {
  const std::unique_ptr<IoRing> ring = IoRing::Create(1);
  io_uring_params shape{};
  const Fd twin(static_cast<int>(MustSucceed(syscall(SYS_io_uring_setup, 1, &shape), "io_uring")));
  const auto map = [&](off_t offset) {
    void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd(), offset);
    return std::shared_ptr<std::byte>(static_cast<std::byte*>(page),
                                      [](void* at) { munmap(at, 1); });
  };
  const std::shared_ptr<std::byte> rings = map(IORING_OFF_SQ_RING);
  const std::shared_ptr<std::byte> entries = map(IORING_OFF_SQES);
  auto& entry = *reinterpret_cast<io_uring_sqe*>(entries.get());
  entry.opcode = operation;
  entry.fd = -1;
  *reinterpret_cast<uint32_t*>(rings.get() + shape.sq_off.tail) = 1;
  MustSucceed(syscall(SYS_io_uring_enter, ring->fd(), 1, 1, IORING_ENTER_GETEVENTS, 0, 0), "enter");
  return reinterpret_cast<io_uring_cqe*>(rings.get() + shape.cq_off.cqes)->res;
}

TEST(Confinement, ARingOnlyReadsAndWrites) {
  EXPECT_EQ(Submit(IORING_OP_READ), -EBADF);
  for (const uint8_t operation : {IORING_OP_NOP, IORING_OP_OPENAT, IORING_OP_CONNECT})
    EXPECT_EQ(Submit(operation), -EACCES);
}

}  // namespace
}  // namespace kvmcore::confine
