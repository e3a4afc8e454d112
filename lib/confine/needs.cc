#include "confine/needs.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace kvmcore::confine {
namespace {

void AllowThreads(Permissions& may) {
  may.Allow({SCMP_SYS(futex), SCMP_SYS(rseq), SCMP_SYS(set_robust_list), SCMP_SYS(exit),
             SCMP_SYS(exit_group), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity),
             SCMP_SYS(getcpu), SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom)});
  constexpr uint32_t kTested = CLONE_THREAD | CLONE_NEWNS | CLONE_NEWNET;
  may.Allow(SCMP_SYS(clone), {{.index = 0, .value = CLONE_THREAD, .mask = kTested}});
  may.Refuse(ENOSYS, SCMP_SYS(clone3));  // Its flags are in memory, out of a filter's sight.
  may.AllowEach(SCMP_SYS(prctl), 0, {PR_SET_NAME, PR_GET_NAME});
  may.Allow({SCMP_SYS(landlock_restrict_self)});  // A thread can only give more up.
}

void AllowMemoryThatIsNotCode(Permissions& may) {
  may.Allow(
      {SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(sysinfo)});
  constexpr Argument kNotExecutable = {.index = 2, .value = 0, .mask = PROT_EXEC};
  may.Allow(SCMP_SYS(mmap), {kNotExecutable});
  may.Allow(SCMP_SYS(mprotect), {kNotExecutable});
  may.Refuse(EACCES, SCMP_SYS(openat));  // malloc looks in /proc and /sys.
}

void AllowTimeAndOwnSignals(Permissions& may) {
  may.Allow({SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time),
             SCMP_SYS(clock_nanosleep), SCMP_SYS(restart_syscall)});
  may.Allow({SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
             SCMP_SYS(rt_sigtimedwait), SCMP_SYS(signalfd4)});
  may.Allow(SCMP_SYS(tgkill), {{.index = 0, .value = static_cast<uint32_t>(getpid())}});
}

// A ring that exists can only read and write.
void AllowOpenFiles(Permissions& may) {
  may.Allow({SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(readv), SCMP_SYS(writev), SCMP_SYS(pread64),
             SCMP_SYS(pwrite64), SCMP_SYS(io_uring_enter), SCMP_SYS(poll), SCMP_SYS(ppoll),
             SCMP_SYS(eventfd2), SCMP_SYS(close), SCMP_SYS(lseek), SCMP_SYS(fdatasync),
             SCMP_SYS(fallocate), SCMP_SYS(fadvise64), SCMP_SYS(fstat), SCMP_SYS(newfstatat)});
  may.AllowEach(SCMP_SYS(fcntl), 1,
                {F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC, F_OFD_SETLK, F_OFD_GETLK});
  constexpr Argument kSignalsNobody = {.index = 2, .value = 0, .mask = O_ASYNC};
  may.Allow(SCMP_SYS(fcntl), {{.index = 1, .value = F_SETFL}, kSignalsNobody});
}

}  // namespace

void Permissions::Allow(std::initializer_list<int> calls) {
  for (const int call : calls) Allow(call, {});
}

void Permissions::Allow(int call, std::initializer_list<Argument> when) {
  calls_.push_back({.call = call, .when = when});
}

void Permissions::AllowEach(int call, unsigned index, std::initializer_list<uint64_t> values) {
  for (const uint32_t value : values) Allow(call, {{.index = index, .value = value}});
}

void Permissions::AllowIoctls(std::initializer_list<uint64_t> requests) {
  AllowEach(SCMP_SYS(ioctl), 1, requests);
}

void Permissions::AllowIoctlsOfType(uint32_t type) {
  constexpr uint32_t kTypeBits = _IOC_TYPEMASK << _IOC_TYPESHIFT;
  Allow(SCMP_SYS(ioctl), {{.index = 1, .value = type << _IOC_TYPESHIFT, .mask = kTypeBits}});
}

void Permissions::Refuse(int error, int call, std::initializer_list<Argument> when) {
  calls_.push_back({.call = call, .when = when, .error = error});
}

void Permissions::AllowFile(const std::filesystem::path& path, FileAccess access) {
  files_.push_back({path, access});
}

void Permissions::AllowSocketAt(const std::filesystem::path& path) {
  AllowFile(path.has_parent_path() ? path.parent_path() : ".", FileAccess::kSockets);
}

void Permissions::Add(const Permissions& more) {
  calls_.insert(calls_.end(), more.calls_.begin(), more.calls_.end());
  files_.insert(files_.end(), more.files_.begin(), more.files_.end());
}

// Whoever needs one that is not there will say so.
void LoadNow(const Needs& needs) {
  for (const char* library : needs.libraries) dlopen(library, RTLD_NOW | RTLD_LOCAL);
}

void AllowLoadingLater(Needs& needs) {
  constexpr Argument kNotWritable = {.index = 2, .value = 0, .mask = PROT_WRITE};
  constexpr Argument kOfAFile = {.index = 3, .value = 0, .mask = MAP_ANONYMOUS};
  needs.to_set_up.Allow(SCMP_SYS(mmap), {kNotWritable, kOfAFile});
  // On arm64 the loader goes on to turn on branch protection for that code, or fails.
  constexpr uint32_t kProtectBranches = 0x10;  // PROT_BTI
  needs.to_set_up.AllowEach(SCMP_SYS(mprotect), 2, {PROT_READ | PROT_EXEC | kProtectBranches});
}

void DeclareProcess(Needs& needs) {
  AllowThreads(needs.to_run);
  AllowMemoryThatIsNotCode(needs.to_run);
  AllowTimeAndOwnSignals(needs.to_run);
  AllowOpenFiles(needs.to_run);

  needs.to_set_up.Allow({SCMP_SYS(io_uring_setup), SCMP_SYS(io_uring_register),
                         SCMP_SYS(memfd_create), SCMP_SYS(statfs), SCMP_SYS(munlock)});
  // For the narrower filter that follows.
  needs.to_set_up.Allow({SCMP_SYS(seccomp)});
  needs.to_set_up.AllowEach(SCMP_SYS(prctl), 0, {PR_SET_NO_NEW_PRIVS});
}

void DeclareUnixListener(Needs& needs) {
  needs.to_run.Allow({SCMP_SYS(accept4), SCMP_SYS(recvfrom), SCMP_SYS(sendto), SCMP_SYS(unlink),
                      SCMP_SYS(unlinkat)});
  needs.to_set_up.Allow(SCMP_SYS(socket), {{.index = 0, .value = AF_UNIX}});
  needs.to_set_up.Allow({SCMP_SYS(connect), SCMP_SYS(fchmod), SCMP_SYS(bind), SCMP_SYS(listen)});
}

}  // namespace kvmcore::confine
