// MinIO on loopback, with one bucket and made-up credentials. scripts/lib/minio.sh installs it.
#pragma once

#include <optional>

#include <fmt/core.h>

#include "kvmcore/store/object_store.h"
#include "support/files.h"
#include "support/http_relay.h"
#include "support/process.h"
#include "support/sockets.h"

namespace kvmcore {

class S3Server {
 public:
  static constexpr auto kKeyId = "made-up-id";
  static constexpr auto kSecret = "made/up+secret";

  S3Server() {
    create_directory(data_.path() / "bucket");
    process_.emplace(std::vector<std::string>{
        "env", fmt::format("MINIO_ROOT_USER={}", kKeyId),
        fmt::format("MINIO_ROOT_PASSWORD={}", kSecret), "MINIO_BROWSER=off", "MINIO_UPDATE=off",
        "HOME=" + home_.path().native(),
        std::string(KVMCORE_SOURCE_DIR) + "/build/images/minio/bin/minio", "server", "--quiet",
        "--address", fmt::format("127.0.0.1:{}", port_), data_.path()});
    const auto store = Must(OpenObjectStore("s3://bucket", Options(port_)));
    for (int tries = 0; tries < 1200 && !store->List("none/", {}).ok(); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    Must(store->List("none/", {}));
  }

  uint16_t port() const { return port_; }

  static S3Options Options(uint16_t port) {
    return {.endpoint = fmt::format("http://127.0.0.1:{}", port),
            .region = "us-east-1",
            .access_key_id = kKeyId,
            .secret_access_key = kSecret};
  }

  // Runs `command` with nothing in its environment but these, and with `home` for its caches.
  static std::vector<std::string> AsClient(const std::string& endpoint,
                                           const std::filesystem::path& home,
                                           const std::vector<std::string>& command) {
    std::vector<std::string> all = {"env",
                                    "-i",
                                    "HOME=" + home.native(),
                                    "AWS_ENDPOINT_URL=" + endpoint,
                                    fmt::format("AWS_ACCESS_KEY_ID={}", kKeyId),
                                    fmt::format("AWS_SECRET_ACCESS_KEY={}", kSecret)};
    all.insert(all.end(), command.begin(), command.end());
    return all;
  }

 private:
  const ScratchDirectory data_{kDiskDirectory};
  const ScratchDirectory home_;
  const uint16_t port_ = PortOf(Endpoint::Tcp(0).Listen());
  std::optional<Process> process_;
};

}  // namespace kvmcore
