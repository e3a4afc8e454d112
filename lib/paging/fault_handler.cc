#include "paging/fault_handler.h"

#include <linux/userfaultfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>

#include "base/poll_set.h"
#include "base/status.h"
#include "base/thread.h"
#include "base/unix_socket.h"
#include "memory/internals.h"

namespace kvmcore {
namespace {

// The first way, from Linux 6.5, also reaches a process outside our PID namespace.
Fd OpenPeerProcess(const Fd& socket) {
  constexpr int kPeerPidfd = 77;  // SO_PEERPIDFD
  int pidfd = -1;
  socklen_t pidfd_size = sizeof(pidfd);
  if (getsockopt(socket.get(), SOL_SOCKET, kPeerPidfd, &pidfd, &pidfd_size) == 0) return Fd(pidfd);

  ucred peer{};
  socklen_t size = sizeof(peer);
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return Fd(static_cast<int>(syscall(SYS_pidfd_open, peer.pid, 0)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<FaultHandlerLink>> FaultHandlerLink::Connect(GuestMemory& memory,
                                                                            Options options) {
  ASSIGN_OR_RETURN(Userfaultfd faults, Userfaultfd::Open(UFFD_FEATURE_EVENT_REMOVE));
  RETURN_IF_ERROR(faults.Register(options.host.range()));
  ASSIGN_OR_RETURN(Fd socket, ConnectTo(options.socket));
  std::unique_ptr<FaultHandlerLink> link(
      new FaultHandlerLink(memory, std::move(options), std::move(faults), std::move(socket)));
  RETURN_IF_ERROR(link->mailbox_.status());
  RETURN_IF_ERROR(link->SendRegion());
  // Then a pin is granted only over pages that have arrived, and no disk is ever written zeros.
  MemoryInternals::pins(memory).AttachPager();
  ASSIGN_OR_RETURN(link->thread_,
                   StartThread("fault-handler", [self = link.get()] { self->Watch(); }));
  return link;
}

FaultHandlerLink::FaultHandlerLink(GuestMemory& memory, Options options, Userfaultfd faults,
                                   Fd socket)
    : memory_(memory),
      options_(std::move(options)),
      faults_(std::move(faults)),
      socket_(std::move(socket)),
      process_(OpenPeerProcess(socket_)) {}

// Closing a vCPU waits for its asynchronous faults, which the handler may never answer.
FaultHandlerLink::~FaultHandlerLink() {
  if (thread_.joinable()) {
    mailbox_.Post([this] { closing_ = true; });
    thread_.join();
  }
  faults_.Unregister(options_.host.range()).IgnoreError();
}

absl::Status FaultHandlerLink::SendRegion() const {
  // Despite its name, the last is in bytes too.
  const std::string regions = fmt::format(
      R"([{{"base_host_virt_addr":{0},"size":{1},"offset":0,"page_size":{2},"page_size_kib":{2}}}])",
      options_.host.range().start.value(), options_.host.size(), options_.page_size);
  return SendWithDescriptors(socket_, Quote(options_.socket.native()), regions,
                             std::array{faults_.fd()});
}

void FaultHandlerLink::GiveUpSoonUnless(std::function<bool()> has_ended) {
  mailbox_.Post([this, has_ended = std::move(has_ended)] {
    has_ended_ = has_ended;
    if (!deadline_) deadline_ = Clock::now() + std::chrono::seconds(1);
  });
}

// Some handlers close the socket and go on, and some leave the work to a child that keeps it open.
// So one has died only once the socket has closed and the process has ended.
void FaultHandlerLink::Watch() {
  PollSet poller;
  bool hung_up = false;
  while (!closing_) {
    if (gave_up_) {  // A discard waits until someone has read its event.
      poller.Add(faults_.fd(), POLLIN, [this](int) { faults_.ReadFaults([](HostAddress) {}); });
    } else if (hung_up) {
      poller.Add(process_.get(), POLLIN, [this](int) { GiveUp("has died"); });
    } else {
      poller.Add(socket_.get(), 0, [&](int) { hung_up = true; });
    }
    poller.Add(mailbox_.fd(), POLLIN, [this](int) { mailbox_.Drain(); });
    if (deadline_) {
      poller.WakeWithin(std::chrono::ceil<std::chrono::milliseconds>(*deadline_ - Clock::now()));
    }
    poller.Wait();
    if (deadline_ && Clock::now() >= *deadline_) {
      deadline_.reset();
      if (!gave_up_ && !has_ended_()) GiveUp("does not answer");
    }
  }
}

// In a pager's order, and for its reason.
void FaultHandlerLink::GiveUp(std::string_view because_it) {
  gave_up_ = true;
  const absl::Status error = DataLoss("guest memory is lost: the page fault handler at {} {}",
                                      Quote(options_.socket.native()), because_it);
  MemoryInternals::latch(memory_).Set(error);
  options_.on_failure(error);
  faults_.Unregister(options_.host.range()).IgnoreError();
}

}  // namespace kvmcore
