#include "confine/seccomp.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>

#include "arch/arch.h"
#include "base/status.h"
#include "kvm/uapi.h"
#include "paging/userfaultfd.h"

namespace kvmcore::confine {
namespace {

// Remembers the first error. Calls that this architecture lacks are passed over.
class Filter {
 public:
  // The low 32 bits of an argument, which are all that the kernel reads of those that we test.
  struct Argument {
    unsigned index;
    uint32_t value;
    uint32_t mask = UINT32_MAX;
  };

  void Allow(std::initializer_list<int> calls) {
    for (const int call : calls) Add(SCMP_ACT_ALLOW, call, {});
  }
  void Allow(int call, std::initializer_list<Argument> when) { Add(SCMP_ACT_ALLOW, call, when); }
  void AllowEach(int call, unsigned index, const std::vector<uint64_t>& values) {
    for (const uint32_t value : values) Allow(call, {{index, value}});
  }
  // For what a library tries, and can do without.
  void Refuse(int error, int call, std::initializer_list<Argument> when = {}) {
    Add(SCMP_ACT_ERRNO(error), call, when);
  }

  absl::Status Load() {
    Note(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    Note(seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_TSYNC, 1));
    Note(seccomp_attr_set(context_.get(), SCMP_FLTATR_API_SYSRAWRC, 1));
    // The kernel caches the answer for calls with no condition, and this is the commonest other.
    Note(seccomp_syscall_priority(context_.get(), SCMP_SYS(ioctl), 255));
    if (error_ == 0) Note(seccomp_load(context_.get()));
    if (error_ == 0) return absl::OkStatus();
    return WithCure(ErrnoStatus(error_, "cannot install the seccomp filter"),
                    "no-seccomp runs without it");
  }

 private:
  void Add(uint32_t action, int call, std::initializer_list<Argument> when) {
    std::vector<scmp_arg_cmp> tests;
    for (const auto& [index, value, mask] : when)
      tests.push_back({index, SCMP_CMP_MASKED_EQ, mask, value});
    if (call >= 0)
      Note(seccomp_rule_add_array(context_.get(), action, call, tests.size(), tests.data()));
  }
  void Note(int result) { error_ = error_ != 0 ? error_ : -result; }

  const std::unique_ptr<void, decltype(&seccomp_release)> context_{seccomp_init(SCMP_ACT_TRAP),
                                                                   seccomp_release};
  int error_ = 0;
};

// Threads, memory that is never code, time, and signals that stay in the process.
void AllowTheRuntime(Filter& filter) {
  filter.Allow({SCMP_SYS(futex), SCMP_SYS(rseq), SCMP_SYS(set_robust_list), SCMP_SYS(exit),
                SCMP_SYS(exit_group), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity),
                SCMP_SYS(getcpu), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom)});
  filter.Allow(SCMP_SYS(clone), {{0, CLONE_THREAD, CLONE_THREAD | CLONE_NEWNS | CLONE_NEWNET}});
  filter.Refuse(ENOSYS, SCMP_SYS(clone3));  // Its flags are in memory, out of a filter's sight.
  filter.AllowEach(SCMP_SYS(prctl), 0, {PR_SET_NAME, PR_GET_NAME});

  filter.Allow(
      {SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(sysinfo)});
  filter.Allow(SCMP_SYS(mmap), {{2, 0, PROT_EXEC}});
  filter.Allow(SCMP_SYS(mprotect), {{2, 0, PROT_EXEC}});

  filter.Allow({SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time),
                SCMP_SYS(clock_nanosleep), SCMP_SYS(restart_syscall)});
  filter.Allow({SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
                SCMP_SYS(rt_sigtimedwait), SCMP_SYS(signalfd4)});
  filter.Allow(SCMP_SYS(tgkill), {{0, static_cast<uint32_t>(getpid())}});
}

// No new ring can be made, and those that there are can only read and write.
void AllowOpenFiles(Filter& filter) {
  filter.Allow({SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(readv), SCMP_SYS(writev),
                SCMP_SYS(pread64), SCMP_SYS(pwrite64), SCMP_SYS(io_uring_enter), SCMP_SYS(poll),
                SCMP_SYS(ppoll), SCMP_SYS(eventfd2), SCMP_SYS(close), SCMP_SYS(lseek),
                SCMP_SYS(fdatasync), SCMP_SYS(fallocate), SCMP_SYS(fadvise64), SCMP_SYS(fstat),
                SCMP_SYS(newfstatat)});
  filter.AllowEach(SCMP_SYS(fcntl), 1,
                   {F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, F_OFD_SETLK, F_OFD_GETLK});
  filter.Allow(SCMP_SYS(fcntl), {{1, F_SETFL}, {2, 0, O_ASYNC}});  // That would signal others.
}

void AllowTheMachine(Filter& filter) {
  filter.Allow({SCMP_SYS(landlock_restrict_self)});  // A thread can only give more up.
  filter.AllowEach(SCMP_SYS(ioctl), 1, arch::IoctlsWhileRunning());
  filter.AllowEach(SCMP_SYS(ioctl), 1,
                   {KVM_RUN, KVM_SET_SIGNAL_MASK, KVM_IRQ_LINE, KVM_IRQFD, KVM_IOEVENTFD,
                    KVM_SET_GSI_ROUTING, KVM_SET_USER_MEMORY_REGION, KVM_GET_DIRTY_LOG,
                    KVM_CLEAR_DIRTY_LOG, KVM_CHECK_EXTENSION, KVM_GET_MP_STATE, KVM_GET_VCPU_EVENTS,
                    UFFDIO_COPY, kUffdioMove, UFFDIO_WAKE, UFFDIO_UNREGISTER, TUNSETOFFLOAD});
}

// Every request of KVM's and of userfaultfd's, where a running machine has a list.
void AllowSetUp(Filter& filter) {
  constexpr uint32_t kIoctlType = _IOC_TYPEMASK << _IOC_TYPESHIFT;
  for (const uint32_t type : {KVMIO, UFFDIO}) {
    filter.Allow(SCMP_SYS(ioctl), {{1, type << _IOC_TYPESHIFT, kIoctlType}});
  }
  filter.AllowEach(SCMP_SYS(ioctl), 1, {TUNSETIFF, TUNSETVNETHDRSZ, TUNSETOFFLOAD, SIOCGIFINDEX});
  filter.Allow(SCMP_SYS(socket), {{0, AF_UNIX}});  // Any kind, to look up an interface.
  filter.Allow({SCMP_SYS(userfaultfd), SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_register),
                SCMP_SYS(memfd_create), SCMP_SYS(statfs), SCMP_SYS(fchmod), SCMP_SYS(sendmsg),
                SCMP_SYS(pidfd_open), SCMP_SYS(munlock), SCMP_SYS(seccomp),
                SCMP_SYS(landlock_restrict_self)});
  filter.AllowEach(SCMP_SYS(prctl), 0, {PR_SET_NO_NEW_PRIVS});
}

void AllowTheTerminal(Filter& filter) {
  using Termios2 = std::array<std::byte, 44>;  // glibc's choice from 2.42, and in no header of it.
  filter.AllowEach(
      SCMP_SYS(ioctl), 1,
      {TCGETS, TCSETS, _IOR('T', 0x2a, Termios2), _IOW('T', 0x2b, Termios2), TIOCGPGRP});
  filter.Allow({SCMP_SYS(getpgrp), SCMP_SYS(getpgid)});
}

void AllowSockets(Filter& filter, const Privileges& may) {
  if (may.api || may.vsock || may.user_network)
    filter.Allow({SCMP_SYS(accept4), SCMP_SYS(recvfrom), SCMP_SYS(sendto)});
  if (may.vsock || may.user_network)
    filter.Allow({SCMP_SYS(connect), SCMP_SYS(shutdown), SCMP_SYS(setsockopt)});
  constexpr uint32_t kType = 0xf;  // The rest are flags.
  if (may.vsock) filter.Allow(SCMP_SYS(socket), {{0, AF_UNIX}, {1, SOCK_STREAM, kType}});
  if (!may.user_network) return;
  filter.Allow(SCMP_SYS(socket), {{0, AF_INET}, {1, SOCK_STREAM, kType}, {2, 0}});
  filter.Allow(SCMP_SYS(socket), {{0, AF_INET}, {1, SOCK_DGRAM, kType}});
  // For a ping, for systemd's journal, and for the interface of a link-local name server.
  filter.Refuse(EPERM, SCMP_SYS(socket), {{0, AF_INET}, {1, SOCK_RAW, kType}});
  if (!may.set_up) {
    filter.Refuse(EPERM, SCMP_SYS(socket), {{0, AF_UNIX}, {1, SOCK_DGRAM, kType}});
    filter.Refuse(EPERM, SCMP_SYS(ioctl), {{1, SIOCGIFINDEX}});
  }
  filter.Allow({SCMP_SYS(bind), SCMP_SYS(listen), SCMP_SYS(accept), SCMP_SYS(recvmsg),
                SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(getsockopt)});
  filter.AllowEach(SCMP_SYS(ioctl), 1, {FIONREAD});
}

void AllowNames(Filter& filter, const Privileges& may) {
  if (may.api || may.working_set || may.vsock) filter.Allow({SCMP_SYS(unlink), SCMP_SYS(unlinkat)});
  if (may.api || may.working_set) filter.Allow({SCMP_SYS(ftruncate)});
  if (may.api) {  // Clients name snapshots and disks.
    filter.Allow({SCMP_SYS(openat), SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(readlink),
                  SCMP_SYS(readlinkat), SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(faccessat2),
                  SCMP_SYS(getcwd), SCMP_SYS(flock), SCMP_SYS(rename), SCMP_SYS(renameat),
                  SCMP_SYS(fsync), SCMP_SYS(sync_file_range)});
  } else if (may.user_network) {  // libslirp follows resolv.conf.
    filter.Allow(SCMP_SYS(openat), {{2, O_RDONLY, O_ACCMODE | O_CREAT | O_TRUNC}});
  } else {  // malloc looks in /proc and /sys.
    filter.Refuse(EACCES, SCMP_SYS(openat));
  }
}

}  // namespace

absl::Status Confine(const Privileges& privileges) {
  Filter filter;
  AllowTheRuntime(filter);
  AllowOpenFiles(filter);
  if (privileges.set_up) {
    AllowSetUp(filter);
  } else {
    AllowTheMachine(filter);
  }
  AllowTheTerminal(filter);
  AllowSockets(filter, privileges);
  AllowNames(filter, privileges);
  return filter.Load();
}

}  // namespace kvmcore::confine
