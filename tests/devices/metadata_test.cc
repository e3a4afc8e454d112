#include <netinet/tcp.h>

#include <random>

#include "devices/metadata/link.h"
#include "support/testing.h"

namespace kvmcore::metadata {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::StartsWith;

constexpr auto kJson =
    R"({"latest": {"id": "a b", "a/b": "slash", "keys": {"0": "k"}, "count": 3}})";

class MetadataServer : public testing::Test {
 protected:
  void Configure(const MetadataService& config) {
    server_ = std::make_unique<Server>(config);
    server_->ServeFrom([] { return kJson; });
  }
  std::string Ask(const std::string& line, const std::string& header = "Host: a") {
    const std::string request = fmt::format("{} HTTP/1.1\r\n{}\r\n\r\n", line, header);
    return server_->Answer(request, now_).value_or(Server::Reply()).bytes;
  }
  std::string NewToken(const std::string& header) {
    const std::string reply = Ask("PUT /latest/api/token", header);
    return reply.substr(reply.rfind('\n') + 1);
  }

  std::unique_ptr<Server> server_;
  Server::Clock::time_point now_;
};

auto IsReply(int status, const std::string& body = "") {
  return AllOf(StartsWith(fmt::format("HTTP/1.1 {} ", status)),
               EndsWith(body.empty() ? "" : "\r\n\r\n" + body));
}

TEST_F(MetadataServer, Version1AnswersAsADirectoryOrInJson) {
  Configure({.needs_token = false});
  EXPECT_THAT(Ask("GET /"), IsReply(200, "latest/"));
  EXPECT_THAT(Ask("GET //latest/"), IsReply(200, "a/b\ncount\nid\nkeys/"));
  EXPECT_THAT(Ask("GET /latest/a~1b"), IsReply(200, "slash"));
  EXPECT_THAT(Ask("GET /latest/id", "accept: application/json"), IsReply(200, R"("a b")"));
  EXPECT_THAT(Ask("GET /latest/count"), IsReply(501));
  EXPECT_THAT(Ask("GET /latest/id/more"), IsReply(404));
  EXPECT_THAT(Ask("GET /~"), IsReply(404));
  EXPECT_THAT(Ask("POST /"), AllOf(IsReply(405), HasSubstr("Allow: GET, PUT")));
  EXPECT_THAT(Ask("GET /", "X: " + std::string(kMaxRequestSize, 'a')), IsReply(400));
  EXPECT_FALSE(server_->Answer("GET / HTTP/1.1\r\n"));

  Configure({.needs_token = false, .ignores_accept = true});
  EXPECT_THAT(Ask("GET /latest/id", "Accept: application/json"), IsReply(200, "a b"));
}

TEST_F(MetadataServer, Version2NeedsAFreshToken) {
  Configure({});
  EXPECT_THAT(Ask("GET /latest/id"), IsReply(401));
  EXPECT_THAT(Ask("GET /latest/id", "X-metadata-token: made-up"), IsReply(401));
  for (const char* header :
       {"Host: a", "X-metadata-token-ttl-seconds: 0", "X-metadata-token-ttl-seconds: 21601",
        "X-metadata-token-ttl-seconds: 1\r\nX-Forwarded-For: a"}) {
    EXPECT_THAT(Ask("PUT /latest/api/token", header), IsReply(400)) << header;
  }
  const std::string token = NewToken("x-aws-ec2-metadata-token-ttl-seconds: 60");
  now_ += 59s;
  EXPECT_THAT(Ask("GET /latest/id", "X-aws-ec2-metadata-token: " + token), IsReply(200, "a b"));
  now_ += 1s;
  EXPECT_THAT(Ask("GET /latest/id", "X-metadata-token: " + token), IsReply(401));
  EXPECT_EQ(server_->counts(), (Counts{{"mmds.rx_no_token", 1}, {"mmds.rx_invalid_token", 2}}));
}

// The guest's end of a connection. It has a small window, and loses a third of what it is sent.
class LossyClient {
 public:
  LossyClient(Server& server, std::string requests, uint32_t seed)
      : server_(server), unsent_(std::move(requests)), random_(seed) {}

  std::string ReadToTheEnd() {
    for (int turns = 0; turns < 10'000 && !connection_.is_over(); ++turns) {
      for (const Segment& segment : connection_.Emit(now_)) {
        if (random_() % 3 != 0) Hear(segment);
      }
      now_ += 100ms;
    }
    return has_ended_ ? received_ : "it did not end";
  }

 private:
  static constexpr uint32_t kFirst = UINT32_MAX - 20;  // Both numbers wrap.

  void Hear(const Segment& segment) {
    if (segment.sequence == expected_) {
      received_ += segment.data;
      expected_ += segment.data.size() + ((segment.flags & (TH_SYN | TH_FIN)) != 0 ? 1 : 0);
      has_ended_ |= (segment.flags & TH_FIN) != 0;
    }
    const std::string piece = unsent_.substr(0, 1 + random_() % 40);
    unsent_.erase(0, piece.size());
    connection_.Take({.sequence = next_,
                      .acknowledged = expected_,
                      .flags = static_cast<uint8_t>(has_ended_ ? TH_ACK | TH_FIN : TH_ACK),
                      .window = static_cast<uint16_t>(random_() % 4 * 700),
                      .data = piece},
                     server_, now_);
    next_ += piece.size();
    if (!unsent_.empty()) Hear({.sequence = expected_});
  }

  Server& server_;
  std::string unsent_;
  std::minstd_rand random_;
  Server::Clock::time_point now_;
  Connection connection_{{.sequence = kFirst, .flags = TH_SYN}, kFirst, now_};
  uint32_t next_ = kFirst + 1;
  uint32_t expected_ = kFirst;
  std::string received_;
  bool has_ended_ = false;
};

TEST(MetadataConnection, DeliversEachAnswerWholeOverALossyLink) {
  const std::string large(20'000, 'x');
  Server server({.needs_token = false});
  server.ServeFrom([&] { return fmt::format(R"({{"large": "{}", "small": "end"}})", large); });
  for (uint32_t seed = 1; seed <= 20; ++seed) {
    LossyClient client(server, "GET /large HTTP/1.1\r\n\r\nGET /small HTTP/1.0\r\n\r\n", seed);
    EXPECT_THAT(client.ReadToTheEnd(),
                AllOf(HasSubstr("\n" + large + "HTTP/1.0 200"), EndsWith("\nend")))
        << seed;
  }
}

TEST(MetadataLink, IsOnlyAtALinkLocalAddress) {
  for (const char* address : {"10.0.0.1", "169.254.0.1", "169.254.255.1", "", "169.254.1"}) {
    EXPECT_THAT(Link::Create({.address = address}), HasCode(Code::kInvalidArgument)) << address;
  }
}

}  // namespace
}  // namespace kvmcore::metadata
