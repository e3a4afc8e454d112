#include "store/s3/answers.h"

#include <charconv>
#include <ctime>
#include <optional>
#include <sstream>

#include <boost/property_tree/xml_parser.hpp>

#include "base/status.h"

namespace kvmcore::store {
namespace {

using Tree = boost::property_tree::ptree;

// The parser calls itself for each level, and S3's answers have four.
bool IsShallow(std::string_view xml) {
  constexpr int kMaxDepth = 32;
  if (xml.find("<!") != std::string_view::npos) return false;  // A comment could hide a tag's end.
  int depth = 0;
  for (size_t at = xml.find('<'); at != std::string_view::npos; at = xml.find('<', at + 1)) {
    const std::string_view tag = xml.substr(at, xml.find_first_of("<>", at + 1) - at);
    const bool has_an_open_quote =
        std::ranges::count(tag, '"') % 2 != 0 || std::ranges::count(tag, '\'') != 0;
    if (has_an_open_quote && !tag.starts_with("<?")) return false;
    if (tag.starts_with("<?") && at != 0) return false;
    if (tag.starts_with("</")) --depth;
    const bool opens = !tag.starts_with("</") && !tag.starts_with("<?") && !tag.ends_with('/');
    if (opens && ++depth > kMaxDepth) return false;
    if (depth < 0) return false;
  }
  return true;
}

// Empty unless it is XML with that root.
std::optional<Tree> ParseXml(const std::string& xml, const char* root) try {
  if (!IsShallow(xml)) return std::nullopt;
  std::istringstream stream(xml);
  Tree tree;
  read_xml(stream, tree);
  return tree.get_child(root);
} catch (const boost::property_tree::ptree_error&) {
  return std::nullopt;
}

// In a listing, a plus sign is a space.
std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = text[at] == '+' ? ' ' : text[at];
    if (text[at] == '%' && at + 2 < text.size()) {
      std::from_chars(&text[at + 1], &text[at + 1] + 2, byte, 16);
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

// Such as "2026-01-31T17:50:30.000Z". A wrong date could make a lease seem to have ended.
std::optional<std::chrono::system_clock::time_point> ParseDate(const std::string& text) {
  constexpr int kLastYear = 2200 - 1900;  // The clock counts nanoseconds in 64 bits.
  std::tm parts{};
  if (strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return std::nullopt;
  if (parts.tm_year < 70 || parts.tm_year > kLastYear) return std::nullopt;
  return std::chrono::system_clock::from_time_t(timegm(&parts));
}

}  // namespace

S3Error S3Error::In(const HttpAnswer& answer) {
  constexpr size_t kLongestShown = 300;
  const Tree error = ParseXml(answer.body, "Error").value_or(Tree());
  return {.status = answer.status,
          .code = error.get("Code", "").substr(0, kLongestShown),
          .message = error.get("Message", "").substr(0, kLongestShown)};
}

bool S3Error::is_of_old_credentials() const {
  return code == "ExpiredToken" || code == "TokenRefreshRequired" || code == "InvalidAccessKeyId";
}

absl::Status S3Error::AsStatus() const {
  constexpr std::array kPassingStatuses = {408, 429, 500, 502, 503, 504};
  // The last three mean that the request was damaged on its way.
  constexpr std::array<std::string_view, 6> kPassingCodes = {
      "RequestTimeout", "SlowDown",       "OperationAborted",
      "BadDigest",      "IncompleteBody", "XAmzContentSHA256Mismatch"};

  std::string text = fmt::format("HTTP status {}", status);
  if (!code.empty()) text += ", " + Quote(code + ": " + message);
  if (std::ranges::count(kPassingStatuses, status) + std::ranges::count(kPassingCodes, code) != 0) {
    return absl::UnavailableError(text);
  }
  // A gateway in front of the service may say 404 of anything.
  if (status == 404 && code.empty()) return absl::UnavailableError(text);
  if (code == "NoSuchKey") return absl::NotFoundError(text);
  if (status == 401 || status == 403) return absl::PermissionDeniedError(text);
  return absl::FailedPreconditionError(text);
}

absl::StatusOr<ListingPage> ListingPage::Parse(const std::string& xml) {
  absl::Status damaged = DataLoss("the answer is not a listing of S3's");
  const std::optional<Tree> result = ParseXml(xml, "ListBucketResult");
  if (!result) return damaged;

  ListingPage page;
  const bool keys_are_encoded = result->get("EncodingType", "") == "url";
  for (const auto& [tag, object] : *result) {
    if (tag != "Contents") continue;
    const std::string key = object.get("Key", "");
    const auto modified = ParseDate(object.get("LastModified", ""));
    if (!modified) return damaged;
    page.objects.push_back(
        {.key = keys_are_encoded ? PercentDecode(key) : key, .modified = *modified});
  }
  if (result->get("IsTruncated", "") != "true") return page;
  page.next_token = result->get("NextContinuationToken", "");
  if (page.next_token.empty()) return damaged;
  return page;
}

}  // namespace kvmcore::store
