#include "store/s3/signature.h"

#include <ctime>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "store/digest.h"

namespace kvmcore::store {
namespace {

constexpr auto kAlgorithm = "AWS4-HMAC-SHA256";

std::string PercentEncode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const bool is_kept = absl::ascii_isalnum(c) || kept.find(c) != std::string_view::npos;
    encoded += is_kept ? std::string(1, c) : fmt::format("%{:02X}", static_cast<uint8_t>(c));
  }
  return encoded;
}

std::string Timestamp(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

}  // namespace

std::string EncodePath(std::string_view path) { return PercentEncode(path, "-._~/"); }

std::string EncodeQuery(const Fields& query) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : query)
    pairs.push_back(name + "=" + PercentEncode(value, "-._~"));
  return absl::StrJoin(pairs, "&");
}

Fields Sign(const Signable& request, const S3Options& signer,
            std::chrono::system_clock::time_point now) {
  const std::string timestamp = Timestamp(now);
  const std::string body_hash = Hex(Sha256(request.body));
  Fields headers = request.headers;
  headers["x-amz-content-sha256"] = body_hash;
  headers["x-amz-date"] = timestamp;
  if (!signer.session_token.empty()) headers["x-amz-security-token"] = signer.session_token;

  std::string lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
  }
  const std::string signed_names = absl::StrJoin(names, ";");
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, request.path,
                                            request.query, lines, signed_names, body_hash);

  const std::string day = timestamp.substr(0, timestamp.find('T'));
  const std::vector<std::string> scope_parts = {day, signer.region, "s3", "aws4_request"};
  const std::string scope = absl::StrJoin(scope_parts, "/");
  std::string key = "AWS4" + signer.secret_access_key;
  for (const std::string& part : scope_parts) key = ViewOf(HmacSha256(key, part));

  const std::string to_sign =
      fmt::format("{}\n{}\n{}\n{}", kAlgorithm, timestamp, scope, Hex(Sha256(canonical)));
  headers["authorization"] =
      fmt::format("{} Credential={}/{},SignedHeaders={},Signature={}", kAlgorithm,
                  signer.access_key_id, scope, signed_names, Hex(HmacSha256(key, to_sign)));
  return headers;
}

}  // namespace kvmcore::store
