#include "store/digest.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <absl/strings/escaping.h>

#include "base/shared_library.h"

namespace kvmcore::store {
namespace {

struct Crypto {
  static const Crypto& Get() {
    static const Crypto& crypto = *new Crypto();
    return crypto;
  }

  SharedLibrary library{"libcrypto.so.3", "a store needs Debian's package libssl3"};
  KVMCORE_IMPORT(library, EVP_sha256);
  KVMCORE_IMPORT(library, HMAC);
  KVMCORE_IMPORT(library, SHA256);
};

const uint8_t* Octets(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

}  // namespace

absl::Status LoadDigests() { return Crypto::Get().library.status(); }

Digest Sha256(std::string_view bytes) {
  Digest digest{};
  Crypto::Get().SHA256(Octets(bytes), bytes.size(), digest.data());
  return digest;
}

Digest HmacSha256(std::string_view key, std::string_view bytes) {
  const Crypto& crypto = Crypto::Get();
  Digest digest{};
  crypto.HMAC(crypto.EVP_sha256(), Octets(key), static_cast<int>(key.size()), Octets(bytes),
              bytes.size(), digest.data(), nullptr);
  return digest;
}

std::string Hex(const Digest& digest) {
  return absl::BytesToHexString(std::string(ViewOf(digest)));
}

}  // namespace kvmcore::store
