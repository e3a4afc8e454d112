#include <seccomp.h>
#include <sys/ioctl.h>

#include <utility>
#include <vector>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/status.h"
#include "base/thread.h"
#include "base/worker_pool.h"
#include "control/http_connection.h"

namespace kvmcore::control {
namespace {

using SharedConnection = std::shared_ptr<HttpConnection>;

class Server final : public HttpServer {
 public:
  Server(const UnixListener& listener, uint32_t max_body_size, Handler handler, IsUrgent is_urgent)
      : listener_(listener),
        max_body_size_(max_body_size),
        handler_(std::move(handler)),
        is_urgent_(std::move(is_urgent)),
        listening_(context_, listener.fd()) {}

  ~Server() override {
    if (thread_.joinable()) {
      asio::post(context_, [this] { BeginToClose(); });
      thread_.join();
    }
    listening_.release();  // The listener closes it.
  }

  absl::Status Start() {
    AwaitClient();
    ASSIGN_OR_RETURN(thread_, StartThread("api", [this] { context_.run(); }));
    return absl::OkStatus();
  }

 private:
  // The listener accepts, and not Asio, whose sockets a child process would inherit.
  void AwaitClient() {
    listening_.async_wait(asio::posix::stream_descriptor::wait_read, [this](const ErrorCode&) {
      if (closing_) return;
      if (Accept()) {
        AwaitClient();
      } else {
        AwaitClientAfterAWhile();
      }
    });
  }

  void AwaitClientAfterAWhile() {
    pause_.expires_after(std::chrono::milliseconds(100));
    pause_.async_wait([this](const ErrorCode&) {
      if (!closing_) AwaitClient();
    });
  }

  bool Accept() {
    std::erase_if(clients_, [](const SharedConnection& client) { return !client->is_open(); });
    if (clients_.size() >= kMaxClients && !CloseQuietestClient()) return false;
    const Fd socket = listener_.Accept();
    if (!socket) return false;
    clients_.push_back(std::make_shared<HttpConnection>(context_, max_body_size_,
                                                        std::bind_front(&Server::Handle, this)));
    clients_.back()->Start(socket);
    return true;
  }

  // False if every one awaits a reply.
  bool CloseQuietestClient() {
    const auto claim_to_stay = [](const SharedConnection& client) {
      return std::pair(client->awaits_reply(), client->last_heard());
    };
    const SharedConnection& quietest = *std::ranges::min_element(clients_, {}, claim_to_stay);
    if (quietest->awaits_reply()) return false;
    quietest->Close();
    return true;
  }

  void Handle(const SharedConnection& client, const absl::StatusOr<ControlRequest>& request) {
    if (!request.ok()) {
      Reply(*client, handler_(request));
      return;
    }
    // The guard keeps the thread from ending before it has the reply.
    const auto work = [this, client, request, guard = asio::make_work_guard(context_)] {
      const HttpReply reply = handler_(request);
      asio::post(context_, [this, client, reply] { Reply(*client, reply); });
    };
    const absl::Status started = WorkersFor(*request).Run({.work = work, .then = [] {}});
    if (!started.ok()) Reply(*client, handler_(started));
  }

  WorkerPool& WorkersFor(const ControlRequest& request) {
    if (is_urgent_ && is_urgent_(request)) return urgent_;
    return request.method == "GET" ? readers_ : writer_;
  }

  void Reply(HttpConnection& client, const HttpReply& reply) const {
    client.Reply(reply);
    if (closing_) client.Close();
  }

  // The thread ends once nothing is left to wait for.
  void BeginToClose() {
    closing_ = true;
    listening_.cancel();
    pause_.cancel();
    for (const SharedConnection& client : clients_) {
      if (!client->awaits_reply()) client->Close();
    }
  }

  const UnixListener& listener_;
  const uint32_t max_body_size_;
  const Handler handler_;
  const IsUrgent is_urgent_;
  asio::io_context context_{/*concurrency_hint=*/1};
  asio::posix::stream_descriptor listening_;
  asio::steady_timer pause_{context_};
  std::vector<SharedConnection> clients_;
  bool closing_ = false;
  WorkerPool readers_{4};
  WorkerPool writer_{1};
  WorkerPool urgent_{1};
  std::jthread thread_;
};

}  // namespace

void HttpServer::Declare(confine::Needs& needs) {
  confine::DeclareUnixListener(needs);
  needs.to_run.Allow({SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait),
                      SCMP_SYS(epoll_pwait), SCMP_SYS(timerfd_create), SCMP_SYS(timerfd_settime),
                      SCMP_SYS(recvmsg), SCMP_SYS(sendmsg)});
  needs.to_run.AllowIoctls({FIONBIO});
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const UnixListener& listener,
                                                              uint32_t max_body_size,
                                                              Handler handler,
                                                              IsUrgent is_urgent) try {
  auto server =
      std::make_unique<Server>(listener, max_body_size, std::move(handler), std::move(is_urgent));
  RETURN_IF_ERROR(server->Start());
  return server;
} catch (const boost::system::system_error& error) {
  return ErrnoStatus(error.code().value(), "cannot start the API's server");
}

}  // namespace kvmcore::control
