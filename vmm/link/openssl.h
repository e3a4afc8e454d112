// The functions of OpenSSL that we use. It is loaded only by a process that speaks TLS, since that
// takes longer than starting a guest does.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

#include "base/shared_library.h"

namespace vmm {

struct OpenSsl {
  // Why this thread's latest call failed.
  std::string TakeError() const {
    const uint64_t first = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(first)) return std::strerror(ERR_GET_REASON(first));
    const char* reason = ERR_reason_error_string(first);
    return reason != nullptr ? reason : "the connection has ended";
  }

  kvmcore::SharedLibrary library{"libssl.so.3", "TLS needs Debian's package libssl3"};
  KVMCORE_IMPORT(library, ERR_clear_error);
  KVMCORE_IMPORT(library, ERR_get_error);
  KVMCORE_IMPORT(library, ERR_reason_error_string);
  KVMCORE_IMPORT(library, SSL_CTX_check_private_key);
  KVMCORE_IMPORT(library, SSL_CTX_ctrl);
  KVMCORE_IMPORT(library, SSL_CTX_free);
  KVMCORE_IMPORT(library, SSL_CTX_load_verify_file);
  KVMCORE_IMPORT(library, SSL_CTX_new);
  KVMCORE_IMPORT(library, SSL_CTX_set_num_tickets);
  KVMCORE_IMPORT(library, SSL_CTX_set_options);
  KVMCORE_IMPORT(library, SSL_CTX_set_verify);
  KVMCORE_IMPORT(library, SSL_CTX_use_PrivateKey_file);
  KVMCORE_IMPORT(library, SSL_CTX_use_certificate_chain_file);
  KVMCORE_IMPORT(library, SSL_accept);
  KVMCORE_IMPORT(library, SSL_connect);
  KVMCORE_IMPORT(library, SSL_free);
  KVMCORE_IMPORT(library, SSL_get_error);
  KVMCORE_IMPORT(library, SSL_get_verify_result);
  KVMCORE_IMPORT(library, SSL_new);
  KVMCORE_IMPORT(library, SSL_read);
  KVMCORE_IMPORT(library, SSL_set1_host);
  KVMCORE_IMPORT(library, SSL_set_fd);
  KVMCORE_IMPORT(library, SSL_write);
  KVMCORE_IMPORT(library, TLS_method);
  KVMCORE_IMPORT(library, X509_verify_cert_error_string);
};

}  // namespace vmm
