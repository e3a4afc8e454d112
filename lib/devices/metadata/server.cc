#include "devices/metadata/server.h"

#include <sys/random.h>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace kvmcore::metadata {
namespace {

namespace http = boost::beast::http;
using nlohmann::json;

constexpr auto kTokenPath = "/latest/api/token";
constexpr uint32_t kMaxTokenSeconds = 21'600;
constexpr size_t kMaxTokens = 4096;

// With no doubled slash, and none at the end.
std::string PointerFor(const std::string& path) {
  const std::vector<std::string> names = absl::StrSplit(path, '/', absl::SkipEmpty());
  return names.empty() ? "" : "/" + absl::StrJoin(names, "/");
}

// As a directory, in which a slash follows each further one.
std::string ListKeys(const json& object) {
  std::vector<std::string> lines;
  for (const auto& item : object.items())
    lines.push_back(item.key() + (item.value().is_object() ? "/" : ""));
  return absl::StrJoin(lines, "\n");
}

}  // namespace

struct Server::Request {
  // The header `X-<name>`, or else EC2's `X-aws-ec2-<name>`.
  const http::fields::value_type* Find(const std::string& name) const {
    for (const char* prefix : {"X-", "X-aws-ec2-"}) {
      if (const auto found = message.find(prefix + name); found != message.end()) return &*found;
    }
    return nullptr;
  }
  std::string pointer() const { return PointerFor(std::string(message.target())); }

  const http::request<http::string_body>& message;
};

struct Server::Response {
  std::string ToText(unsigned version, bool closes) const {
    return fmt::format(
        "HTTP/1.{} {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n{}\r\n{}",
        version % 10, static_cast<int>(status), std::string(obsolete_reason(status)),
        is_json ? "application/json" : "text/plain", body.size(), closes ? "close" : "keep-alive",
        more_headers, body);
  }

  http::status status;
  std::string body;
  bool is_json = false;
  std::string more_headers = {};
};

std::optional<Server::Reply> Server::Answer(std::string_view received, Clock::time_point now) {
  http::request_parser<http::string_body> parser;
  parser.eager(true);
  parser.body_limit(kMaxRequestSize);
  boost::system::error_code error;
  const size_t size = parser.put(boost::asio::buffer(received.data(), received.size()), error);
  const bool is_partial = error == http::error::need_more || (!error && !parser.is_done());
  if (is_partial && received.size() < kMaxRequestSize) return std::nullopt;
  if (!parser.is_done()) {
    const Response refusal = {.status = http::status::bad_request,
                              .body = "This is not an HTTP request of at most 8 KiB."};
    return Reply{
        .bytes = refusal.ToText(11, true), .request_size = received.size(), .closes = true};
  }

  const Request request = {parser.get()};
  Response response = {.status = http::status::method_not_allowed,
                       .body = "Only GET and PUT are allowed.",
                       .more_headers = "Allow: GET, PUT\r\n"};
  if (request.message.method() == http::verb::get) response = Get(request, now);
  if (request.message.method() == http::verb::put) response = IssueToken(request, now);
  const bool closes = !request.message.keep_alive();
  return Reply{.bytes = response.ToText(request.message.version(), closes),
               .request_size = size,
               .closes = closes};
}

Server::Response Server::Get(const Request& request, Clock::time_point now) {
  const auto* header = request.Find("metadata-token");
  const auto token = header != nullptr ? tokens_.find(std::string(header->value())) : tokens_.end();
  if (token == tokens_.end() || token->second <= now) {
    (header == nullptr ? without_a_token_ : with_a_bad_token_) += 1;
    if (config_.needs_token) {
      return {
          .status = http::status::unauthorized,
          .body = fmt::format("Send X-metadata-token, with a fresh one from PUT {}.", kTokenPath)};
    }
  }
  const std::string accepted(request.message[http::field::accept]);
  return LookUp(request.pointer(),
                !config_.ignores_accept && absl::StrContains(accepted, "application/json"));
}

Server::Response Server::LookUp(const std::string& path, bool as_json) const try {
  const json all = json::parse(json_ ? json_() : "");
  const json& value = all.at(json::json_pointer(path));
  if (as_json) return {.status = http::status::ok, .body = value.dump(), .is_json = true};
  if (value.is_object()) return {.status = http::status::ok, .body = ListKeys(value)};
  if (value.is_string()) return {.status = http::status::ok, .body = value.get<std::string>()};
  return {.status = http::status::not_implemented, .body = "This value can be given only as JSON."};
} catch (const json::exception&) {
  return {.status = http::status::not_found, .body = "There is no such resource."};
}

Server::Response Server::IssueToken(const Request& request, Clock::time_point now) {
  // So that a proxy in the guest cannot be talked into fetching one.
  if (request.message.count("X-Forwarded-For") != 0) {
    return {.status = http::status::bad_request, .body = "X-Forwarded-For is not allowed."};
  }
  if (request.pointer() != kTokenPath) {
    return {.status = http::status::not_found, .body = "There is no such resource."};
  }
  const auto* header = request.Find("metadata-token-ttl-seconds");
  uint32_t seconds = 0;
  if (header == nullptr || !absl::SimpleAtoi(std::string(header->value()), &seconds) ||
      seconds == 0 || seconds > kMaxTokenSeconds) {
    return {
        .status = http::status::bad_request,
        .body = fmt::format("Send X-metadata-token-ttl-seconds, from 1 to {}.", kMaxTokenSeconds)};
  }

  std::string secret(24, '\0');
  if (getrandom(secret.data(), secret.size(), 0) != std::ssize(secret)) {
    return {.status = http::status::internal_server_error,
            .body = "The host has no random numbers."};
  }
  if (tokens_.size() == kMaxTokens) {
    tokens_.erase(
        std::ranges::min_element(tokens_, {}, [](const auto& token) { return token.second; }));
  }
  const std::string token = absl::BytesToHexString(secret);
  tokens_[token] = now + std::chrono::seconds(seconds);
  return {.status = http::status::ok,
          .body = token,
          .more_headers = fmt::format("{}: {}\r\n", std::string(header->name_string()), seconds)};
}

Counts Server::counts() const {
  return {{"mmds.rx_no_token", without_a_token_}, {"mmds.rx_invalid_token", with_a_bad_token_}};
}

}  // namespace kvmcore::metadata
