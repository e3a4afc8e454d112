#include "store/s3/http_client.h"

#include <array>
#include <optional>

#include <absl/cleanup/cleanup.h>

#include "kvmcore/base/units.h"
#include "store/s3/curl.h"

namespace kvmcore::store {
namespace {

using Number = long;  // NOLINT(google-runtime-int): what libcurl's variadic calls take.

constexpr Number kConnectSeconds = 10;
constexpr Number kSilentSeconds = 20;

bool IsOurOwnFault(CURLcode code) {
  constexpr std::array kCodes = {CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT,
                                 CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE};
  return std::ranges::count(kCodes, code) != 0;
}

}  // namespace

// It goes through libcurl's multi interface, since only that can be woken to stop.
class HttpClient::Connection {
 public:
  Connection() = default;
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    curl_.curl_easy_cleanup(easy_);
    curl_.curl_multi_cleanup(multi_);
  }

  absl::StatusOr<HttpAnswer> Send(const HttpRequest& request, const std::string& certificate_bundle,
                                  const std::stop_token& stop) {
    if (easy_ == nullptr || multi_ == nullptr) return ResourceExhausted("cannot start libcurl");
    curl_slist* headers = curl_.curl_slist_append(nullptr, "Expect:");  // It costs a round trip.
    const absl::Cleanup free_headers = [&] { curl_.curl_slist_free_all(headers); };
    for (const auto& [name, value] : request.headers) {
      headers = curl_.curl_slist_append(headers, fmt::format("{}: {}", name, value).c_str());
    }
    Prepare(request, headers);
    if (!certificate_bundle.empty()) Set(CURLOPT_CAINFO, certificate_bundle.c_str());

    const std::optional<CURLcode> result = Perform(stop);
    if (!result) return absl::CancelledError("the request was cancelled");
    if (*result == CURLE_OK) return TakeAnswer();
    if (*result == CURLE_WRITE_ERROR) {
      return OutOfRange("the answer is over {}", FormatSize(request.max_answer_size));
    }
    const char* why = error_[0] != '\0' ? error_.data() : curl_.curl_easy_strerror(*result);
    return IsOurOwnFault(*result) ? FailedPrecondition("{}", why) : Unavailable("{}", why);
  }

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_.curl_easy_setopt(easy_, option, value);
  }

  void Prepare(const HttpRequest& request, curl_slist* headers) {
    curl_.curl_easy_reset(easy_);
    answer_ = {};
    max_answer_size_ = request.max_answer_size;
    error_[0] = '\0';
    Set(CURLOPT_URL, request.url.c_str());
    Set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    Set(CURLOPT_HTTPHEADER, headers);
    if (request.method == "PUT") {
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      Set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : &request.body.front());
    }
    Set(CURLOPT_WRITEFUNCTION, &Connection::OnData);
    Set(CURLOPT_WRITEDATA, this);
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_PATH_AS_IS, Number{1});
    Set(CURLOPT_NOSIGNAL, Number{1});
    Set(CURLOPT_HTTP_VERSION, Number{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_BUFFERSIZE, Number{256_KiB});
    Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    Set(CURLOPT_LOW_SPEED_LIMIT, Number{1});
    Set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  }

  // Nothing if it is stopped first.
  std::optional<CURLcode> Perform(const std::stop_token& stop) {
    curl_.curl_multi_add_handle(multi_, easy_);
    const absl::Cleanup remove = [this] { curl_.curl_multi_remove_handle(multi_, easy_); };
    const std::stop_callback wake(stop, [this] { curl_.curl_multi_wakeup(multi_); });
    while (!stop.stop_requested()) {
      int count = 0;
      if (curl_.curl_multi_perform(multi_, &count) != CURLM_OK) return CURLE_FAILED_INIT;
      const CURLMsg* end = curl_.curl_multi_info_read(multi_, &count);
      if (end != nullptr) return end->data.result;
      curl_.curl_multi_poll(multi_, nullptr, 0, /*timeout_ms=*/1000, nullptr);
    }
    return std::nullopt;
  }

  static size_t OnData(char* data, size_t /*one*/, size_t size, void* connection) {
    auto& self = *static_cast<Connection*>(connection);
    std::string& body = self.answer_.body;
    if (body.size() + size > self.max_answer_size_) return 0;
    if (body.empty()) {
      curl_off_t promised = 0;
      self.curl_.curl_easy_getinfo(self.easy_, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &promised);
      if (promised > 0) body.reserve(std::min<uint64_t>(promised, self.max_answer_size_));
    }
    body.append(data, size);
    return size;
  }

  HttpAnswer TakeAnswer() {
    Number status = 0;
    curl_.curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &status);
    answer_.status = static_cast<int>(status);
    curl_header* region = nullptr;
    const CURLHcode found =
        curl_.curl_easy_header(easy_, "x-amz-bucket-region", 0, CURLH_HEADER, -1, &region);
    if (found == CURLHE_OK) answer_.bucket_region = region->value;
    return std::move(answer_);
  }

  const Curl& curl_ = Curl::Get();
  CURL* const easy_ = curl_.curl_easy_init();
  CURLM* const multi_ = curl_.curl_multi_init();
  HttpAnswer answer_;
  uint64_t max_answer_size_ = 0;
  std::array<char, CURL_ERROR_SIZE> error_ = {};
};

HttpClient::HttpClient(std::string certificate_bundle)
    : certificate_bundle_(std::move(certificate_bundle)) {}

HttpClient::~HttpClient() = default;

absl::StatusOr<HttpAnswer> HttpClient::Send(const HttpRequest& request,
                                            const std::stop_token& stop) {
  RETURN_IF_ERROR(Curl::Get().library.status());
  if (!Curl::Get().is_ready) return ResourceExhausted("cannot start libcurl");
  std::unique_ptr<Connection> connection;
  {
    const MutexLock lock(mutex_);
    if (!idle_.empty()) {
      connection = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  if (!connection) connection = std::make_unique<Connection>();

  absl::StatusOr<HttpAnswer> answer = connection->Send(request, certificate_bundle_, stop);
  const MutexLock lock(mutex_);
  idle_.push_back(std::move(connection));
  return answer;
}

}  // namespace kvmcore::store
