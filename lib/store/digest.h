// SHA-256, from OpenSSL. That is loaded at the first call, so only a store's users pay for it.
// Thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace kvmcore::store {

using Digest = std::array<uint8_t, 32>;

// The next two may be called only once this has succeeded.
absl::Status LoadDigests();
Digest Sha256(std::string_view bytes);
Digest HmacSha256(std::string_view key, std::string_view bytes);

inline std::string_view ViewOf(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}
std::string Hex(const Digest& digest);

}  // namespace kvmcore::store
