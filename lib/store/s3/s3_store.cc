#include "store/s3/s3_store.h"

#include <atomic>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/thread.h"
#include "store/digest.h"
#include "store/layout.h"
#include "store/s3/answers.h"
#include "store/s3/settings.h"

namespace kvmcore::store {
namespace {

constexpr uint64_t kMaxXmlSize = 16_MiB;
constexpr size_t kMaxPrefixSize = 800;  // S3 allows a key 1,024 bytes.

// A bucket's URL, in the three parts that a signature needs.
struct BucketUrl {
  std::string scheme;  // With its "://".
  std::string host;
  std::string path;  // Empty, or with a slash before it and none after.
};

absl::StatusOr<BucketUrl> Locate(const std::string& bucket, const S3Options& options) {
  if (options.endpoint.empty()) {
    const bool is_in_china = options.region.starts_with("cn-");
    const std::string host =
        fmt::format("s3.{}.amazonaws.com{}", options.region, is_in_china ? ".cn" : "");
    // Amazon's certificate does not cover a name with further dots in it.
    if (bucket.find('.') == std::string::npos) {
      return BucketUrl{.scheme = "https://", .host = bucket + "." + host, .path = ""};
    }
    return BucketUrl{.scheme = "https://", .host = host, .path = "/" + bucket};
  }
  for (const std::string scheme : {"http://", "https://"}) {
    const bool has_more_than_a_place = options.endpoint.find_first_of("@?#") != std::string::npos;
    if (!options.endpoint.starts_with(scheme) || has_more_than_a_place) continue;
    const std::string rest(absl::StripSuffix(options.endpoint.substr(scheme.size()), "/"));
    const std::string host = rest.substr(0, rest.find('/'));
    return BucketUrl{
        .scheme = scheme, .host = host, .path = rest.substr(host.size()) + "/" + bucket};
  }
  return InvalidArgument("AWS_ENDPOINT_URL must be http://HOST[:PORT] or https://HOST[:PORT]");
}

class S3Store final : public ObjectStore {
 public:
  S3Store(std::string location, BucketUrl bucket, std::string prefix, S3Options given,
          S3Options complete)
      : location_(std::move(location)),
        bucket_(std::move(bucket)),
        prefix_(std::move(prefix)),
        given_(std::move(given)),
        signer_(std::move(complete)) {}

  std::string location() const override { return location_; }

  absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset, uint64_t size,
                                  const std::stop_token& stop) override {
    constexpr int kPartialContent = 206;
    constexpr int kRangeIsPastTheEnd = 416;
    if (size == 0) return "";
    Signable request = RequestFor("GET", key);
    request.headers["range"] = fmt::format("bytes={}-{}", offset, offset + size - 1);
    const std::string doing = "read " + Quote(key);
    ASSIGN_OR_RETURN(HttpAnswer answer, Send(doing, request, std::max(size, kMaxXmlSize), stop));
    if (answer.status == kRangeIsPastTheEnd) return "";
    RETURN_IF_ERROR(CheckSucceeded(doing, answer));
    if (answer.status != kPartialContent) answer.body.erase(0, offset);  // It is the whole object.
    answer.body.resize(std::min<uint64_t>(answer.body.size(), size));
    return std::move(answer.body);
  }

  absl::Status Put(const std::string& key, std::string_view bytes,
                   const std::stop_token& stop) override {
    Signable request = RequestFor("PUT", key);
    request.headers["content-type"] = "application/octet-stream";
    request.body = bytes;
    return Call("write " + Quote(key), request, stop).status();
  }

  absl::StatusOr<std::vector<ObjectInfo>> List(const std::string& folder,
                                               const std::stop_token& stop) override {
    constexpr size_t kMaxPages = kMaxListedObjects / 100;  // Some may be short, or empty.
    Fields query = {{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix_ + folder}};
    std::vector<ObjectInfo> objects;
    for (size_t pages = 0; pages < kMaxPages && objects.size() <= kMaxListedObjects; ++pages) {
      ASSIGN_OR_RETURN(const ListingPage page, ListPage(folder, query, stop));
      for (const ObjectInfo& object : page.objects) {
        if (!object.key.starts_with(prefix_)) continue;
        objects.push_back({.key = object.key.substr(prefix_.size()), .modified = object.modified});
      }
      if (page.next_token.empty()) return objects;
      query["continuation-token"] = page.next_token;
    }
    return OutOfRange("{} has over {} objects in {}", location_, kMaxListedObjects, folder);
  }

  absl::Status Delete(const std::string& key, const std::stop_token& stop) override {
    const auto answer = Call("remove " + Quote(key), RequestFor("DELETE", key), stop);
    return absl::IsNotFound(answer.status()) ? absl::OkStatus() : answer.status();
  }

 private:
  Signable RequestFor(const char* method, const std::string& key) const {
    return {.method = method,
            .path = EncodePath(bucket_.path + "/" + prefix_ + key),
            .query = "",
            .headers = {{"host", bucket_.host}}};
  }

  // Our caller would begin the listing again, and a long one would then never end.
  absl::StatusOr<ListingPage> ListPage(const std::string& folder, const Fields& query,
                                       const std::stop_token& stop) {
    const int tries = query.contains("continuation-token") ? 8 : 1;
    Signable request = RequestFor("GET", "");
    request.path = EncodePath(bucket_.path + "/");
    request.query = EncodeQuery(query);
    const std::string doing = "list " + Quote(folder);
    absl::StatusOr<std::string> xml = Call(doing, request, stop);
    for (int tried = 1; tried < tries && absl::IsUnavailable(xml.status()); ++tried) {
      SleepUnlessStopped(std::chrono::milliseconds(10 << tried), stop);
      xml = Call(doing, request, stop);
    }
    RETURN_IF_ERROR(xml.status());
    absl::StatusOr<ListingPage> page = ListingPage::Parse(*xml);
    return page.ok() ? std::move(page) : Failed(doing, page.status());
  }

  absl::StatusOr<std::string> Call(const std::string& doing, const Signable& request,
                                   const std::stop_token& stop) {
    ASSIGN_OR_RETURN(HttpAnswer answer, Send(doing, request, kMaxXmlSize, stop));
    RETURN_IF_ERROR(CheckSucceeded(doing, answer));
    return std::move(answer.body);
  }

  absl::StatusOr<HttpAnswer> Send(const std::string& doing, const Signable& request,
                                  uint64_t max_answer_size, const std::stop_token& stop) {
    HttpRequest http = {.method = request.method,
                        .url = bucket_.scheme + bucket_.host + request.path,
                        .headers = request.headers,
                        .body = request.body,
                        .max_answer_size = max_answer_size};
    if (!request.query.empty()) http.url += "?" + request.query;
    if (const S3Options now = signer(); !now.access_key_id.empty()) {
      RETURN_IF_ERROR(LoadDigests());
      http.headers = Sign(request, now, std::chrono::system_clock::now());
    }
    absl::StatusOr<HttpAnswer> answer = client_.Send(http, stop);
    return answer.ok() ? std::move(answer) : Failed(doing, answer.status());
  }

  absl::Status CheckSucceeded(const std::string& doing, const HttpAnswer& answer) {
    if (answer.status / 100 == 2) {
      has_been_let_in_ = true;
      return absl::OkStatus();
    }
    const S3Error error = S3Error::In(answer);
    absl::Status status = Failed(doing, error.AsStatus());
    const S3Options used = signer();
    if (absl::IsUnavailable(status) || absl::IsNotFound(status)) return status;
    if (error.is_of_old_credentials()) {
      const bool may_be_renewed_soon = has_been_let_in_ && TakesKeysFromAFile(given_);
      if (RenewCredentials() || may_be_renewed_soon)
        return absl::UnavailableError(status.message());
    }
    if (!answer.bucket_region.empty() && answer.bucket_region != used.region) {
      return WithCure(status, "set AWS_REGION to " + Quote(answer.bucket_region));
    }
    if (absl::IsPermissionDenied(status) && used.access_key_id.empty()) {
      return WithCure(status, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
    }
    return status;
  }

  // A guest may outlive its credentials, and someone may have put new ones in the file. Returns
  // whether they are so new that a request under way may still have had the old.
  bool RenewCredentials() {
    using Clock = std::chrono::steady_clock;
    const absl::StatusOr<S3Options> found = CompleteS3Options(given_);
    const MutexLock lock(mutex_);
    // A file that is being rewritten may be empty for a moment.
    const bool has_keys = found.ok() && !found->access_key_id.empty();
    const bool are_new = has_keys && (found->access_key_id != signer_.access_key_id ||
                                      found->session_token != signer_.session_token);
    if (are_new) {
      signer_ = *found;
      old_requests_end_ = Clock::now() + std::chrono::seconds(30);
    }
    return Clock::now() < old_requests_end_;
  }

  S3Options signer() const {
    const MutexLock lock(mutex_);
    return signer_;
  }

  absl::Status Failed(const std::string& doing, const absl::Status& why) const {
    return WithContext(fmt::format("cannot {} in {}", doing, location_), why);
  }

  const std::string location_;
  const BucketUrl bucket_;
  const std::string prefix_;  // Empty, or with a slash after it.
  const S3Options given_;
  std::atomic<bool> has_been_let_in_ = false;
  mutable Mutex mutex_;
  S3Options signer_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point old_requests_end_ ABSL_GUARDED_BY(mutex_);
  HttpClient client_{CertificateBundle()};
};

}  // namespace

absl::StatusOr<std::shared_ptr<ObjectStore>> OpenS3Store(const std::string& place,
                                                         const S3Options& options) {
  const std::string bucket = place.substr(0, place.find('/'));
  const auto suits_a_bucket = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
  };
  if (bucket.empty() || bucket[0] == '.' || !std::ranges::all_of(bucket, suits_a_bucket)) {
    return InvalidArgument("{} cannot be a bucket; write s3://BUCKET/PREFIX", Quote(bucket));
  }
  std::string prefix;
  const std::string rest = place.substr(bucket.size());
  for (const absl::string_view part : absl::StrSplit(rest, '/', absl::SkipEmpty())) {
    prefix += std::string(part) + "/";
    if (part == "." || part == ".." || prefix.size() > kMaxPrefixSize) {
      return InvalidArgument("a prefix in S3 has up to {} bytes, and no part that is . or ..",
                             kMaxPrefixSize);
    }
  }

  ASSIGN_OR_RETURN(const S3Options complete, CompleteS3Options(options));
  ASSIGN_OR_RETURN(const BucketUrl url, Locate(bucket, complete));
  std::string location = Quote(fmt::format("s3://{}/{}", bucket, prefix));
  if (!complete.endpoint.empty())
    location += " at " + std::string(absl::StripSuffix(complete.endpoint, "/"));
  return std::make_shared<S3Store>(location, url, prefix, options, complete);
}

}  // namespace kvmcore::store
