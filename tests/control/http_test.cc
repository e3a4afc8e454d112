#include "control/http.h"

#include <future>

#include "support/cap.h"
#include "support/files.h"
#include "support/sockets.h"
#include "support/testing.h"

namespace kvmcore::control {
namespace {

using testing::EndsWith;
using testing::StartsWith;

struct Http : testing::Test {
  // All that comes back until the server closes.
  std::string Exchange(const std::string& bytes) const {
    const Fd client = Endpoint::Unix(socket).Connect();
    Send(client, bytes);
    return Receive(client, 10'000);
  }

  const ScratchDirectory files;
  const std::string socket = files.path() / "api";
  const std::unique_ptr<UnixListener> listener = Must(UnixListener::Create(socket));
  std::promise<void> release;
  const std::unique_ptr<HttpServer> server =
      Must(HttpServer::Start(*listener, 100, [this](const absl::StatusOr<ControlRequest>& request) {
        if (!request.ok()) return HttpReply{400, std::string(request.status().message())};
        if (request->path == "/slow") release.get_future().wait();
        return HttpReply{request->body.empty() ? 204U : 200U, request->body};
      }));
};

TEST_F(Http, TakesRequestsAsClientsSendThem) {
  EXPECT_THAT(
      Exchange(
          "GET / HTTP/1.1\r\n\r\nPUT / HTTP/1.1\r\nExpect: 100-continue\r\nConnection: close\r\n"
          "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"),
      AllOf(StartsWith("HTTP/1.1 204 No Content\r\n"), HasSubstr("100 Continue"),
            EndsWith("Length: 3\r\n\r\nabc")));
  const Fd client = Endpoint::Unix(socket).Connect();
  for (const char byte : std::string("PUT / HTTP/1.0\r\nContent-Length: 1\r\n\r\nx"))
    Send(client, {&byte, 1});
  shutdown(client.get(), SHUT_WR);
  EXPECT_THAT(Receive(client, 1000), EndsWith("\r\n\r\nx"));
}

TEST_F(Http, RefusesWhatIsTooLargeOrNotHttp) {
  const Cap cap;
  EXPECT_THAT(Exchange("PUT / HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n"),
              EndsWith("limit of 100 bytes"));
  for (const std::string& bytes :
       {std::string("\1\2\r\n\r\n"), "GET /" + std::string(9000, 'x'),
        "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + std::string(9000, 'x')}) {
    EXPECT_THAT(Exchange(bytes), StartsWith("HTTP/1.1 400"));
  }
}

TEST_F(Http, NoClientHoldsUpAnother) {
  const Cap cap;
  auto slow = std::async([&] { return HttpCall(socket, {"PUT", "/slow", "late"}); });
  Dawdle();
  std::vector<Fd> stalled(HttpServer::kMaxClients + 10);
  for (Fd& client : stalled) Send(client = Endpoint::Unix(socket).Connect(), "GET / HT");
  const Fd deaf = Endpoint::Unix(socket).Connect();
  const std::string request = "GET / HTTP/1.1\r\n\r\n";
  while (send(deaf.get(), request.data(), request.size(), MSG_DONTWAIT | MSG_NOSIGNAL) > 0) {
  }
  EXPECT_EQ(Must(HttpCall(socket, {"GET", "/"})).status, 204);
  EXPECT_EQ(Receive(stalled[0], 1), "");
  release.set_value();
  EXPECT_EQ(Must(slow.get()).body, "late");
}

}  // namespace
}  // namespace kvmcore::control
