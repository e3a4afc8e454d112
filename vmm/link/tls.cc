#include "link/tls.h"

#include <sys/socket.h>

#include <csignal>

#include "base/status.h"
#include "base/thread.h"
#include "link/openssl.h"
#include "link/relay.h"

namespace vmm {

using kvmcore::Fd;

class TlsSession final : public Stream {
 public:
  TlsSession(const OpenSsl& openssl, SSL_CTX* context, Fd socket)
      : openssl_(openssl),
        socket_(std::move(socket)),
        ssl_(openssl.SSL_new(context), openssl.SSL_free) {}

  // With a `host`, as the client.
  absl::Status ShakeHands(const char* host) {
    const bool is_set_up = ssl_ && openssl_.SSL_set_fd(ssl_.get(), fd()) == 1 &&
                           (host == nullptr || openssl_.SSL_set1_host(ssl_.get(), host) == 1);
    if (!is_set_up) return Failure();

    const auto step = host != nullptr ? openssl_.SSL_connect : openssl_.SSL_accept;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (std::chrono::steady_clock::now() < deadline) {
      int events = 0;
      const ptrdiff_t outcome = Outcome(step(ssl_.get()), events);
      if (outcome > 0) return absl::OkStatus();
      if (outcome == kEnded) return error_.ok() ? Failure() : error_;
      pollfd ready = {.fd = fd(), .events = static_cast<int16_t>(events), .revents = 0};
      poll(&ready, 1, 100);
    }
    return absl::DeadlineExceededError("TLS failed: the other end has not answered");
  }

  const absl::Status& error() const { return error_; }
  int fd() const override { return socket_.get(); }
  ptrdiff_t Read(std::span<std::byte> room, int& events) override {
    return Outcome(openssl_.SSL_read(ssl_.get(), room.data(), static_cast<int>(room.size())),
                   events);
  }
  ptrdiff_t Write(std::span<const std::byte> bytes, int& events) override {
    return Outcome(openssl_.SSL_write(ssl_.get(), bytes.data(), static_cast<int>(bytes.size())),
                   events);
  }

 private:
  ptrdiff_t Outcome(int result, int& events) {
    if (result > 0) return result;
    const int why = openssl_.SSL_get_error(ssl_.get(), result);
    if (why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE) {
      events |= why == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
      return 0;
    }
    if (why == SSL_ERROR_SSL) error_.Update(Failure());
    openssl_.ERR_clear_error();
    return kEnded;
  }

  absl::Status Failure() const {
    const std::string reason = openssl_.TakeError();
    const int64_t verdict = ssl_ ? openssl_.SSL_get_verify_result(ssl_.get()) : X509_V_OK;
    if (verdict == X509_V_OK) return kvmcore::PermissionDenied("TLS failed: {}", reason);
    return kvmcore::PermissionDenied("the other end's certificate is refused: {}",
                                     openssl_.X509_verify_cert_error_string(verdict));
  }

  const OpenSsl openssl_;
  const Fd socket_;
  const std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
  absl::Status error_;
};

namespace {

class TlsContext final : public Tls {
 public:
  explicit TlsContext(const OpenSsl& openssl)
      : openssl_(openssl),
        context_(openssl.SSL_CTX_new(openssl.TLS_method()), openssl.SSL_CTX_free) {}

  absl::Status SetUp(const TlsFiles& files) {
    SSL_CTX* context = context_.get();
    if (context == nullptr) return kvmcore::Internal("cannot set up TLS: {}", openssl_.TakeError());
    openssl_.SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, nullptr);
    openssl_.SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                                nullptr);
    openssl_.SSL_CTX_set_num_tickets(context, 0);
    // A migration's own messages say when it has ended, so one that is cut short is noticed.
    openssl_.SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);

    const auto check = [this](int result, const char* role, const std::string& file) {
      if (result == 1) return absl::OkStatus();
      return kvmcore::InvalidArgument("cannot use {} {}: {}", role, kvmcore::Quote(file),
                                      openssl_.TakeError());
    };
    RETURN_IF_ERROR(
        check(openssl_.SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()),
              "certificate", files.certificate));
    RETURN_IF_ERROR(
        check(openssl_.SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM),
              "key", files.key));
    RETURN_IF_ERROR(check(openssl_.SSL_CTX_check_private_key(context), "key", files.key));
    return check(openssl_.SSL_CTX_load_verify_file(context, files.authority.c_str()), "authority",
                 files.authority);
  }

  absl::StatusOr<std::unique_ptr<Tunnel>> Connect(Fd socket,
                                                  const std::string& host) const override {
    return Open(std::move(socket), host.c_str());
  }
  absl::StatusOr<std::unique_ptr<Tunnel>> Accept(Fd socket) const override {
    return Open(std::move(socket), nullptr);
  }

 private:
  absl::StatusOr<std::unique_ptr<Tunnel>> Open(Fd socket, const char* host) const {
    auto session = std::make_shared<TlsSession>(openssl_, context_.get(), std::move(socket));
    RETURN_IF_ERROR(session->ShakeHands(host));
    return Tunnel::Start(std::move(session));
  }

  const OpenSsl openssl_;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tls>> Tls::Create(const TlsFiles& files) {
  const OpenSsl openssl;
  RETURN_IF_ERROR(openssl.library.status());
  std::signal(SIGPIPE, SIG_IGN);
  auto context = std::make_unique<TlsContext>(openssl);
  RETURN_IF_ERROR(context->SetUp(files));
  return context;
}

absl::StatusOr<std::unique_ptr<Tunnel>> Tunnel::Start(std::shared_ptr<TlsSession> session) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return kvmcore::ErrnoError("cannot make a socket");
  }
  auto tunnel = std::make_unique<Tunnel>();
  tunnel->session_ = std::move(session);
  tunnel->plain_ = Fd(ends[0]);
  const auto relay = [ours = std::make_shared<Fd>(ends[1]), remote = tunnel->session_.get()] {
    Relay(ours->get(), *remote);
    *ours = Fd();
  };
  ASSIGN_OR_RETURN(tunnel->relay_, kvmcore::StartThread("tls", relay));
  return tunnel;
}

absl::Status Tunnel::Finish() {
  plain_ = Fd();
  relay_ = {};
  return session_->error();
}

}  // namespace vmm
