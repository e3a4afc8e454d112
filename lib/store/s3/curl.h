// The functions of libcurl that we use. Loading it takes longer than starting a guest does.
#pragma once

#include <curl/curl.h>

#include "base/shared_library.h"

namespace kvmcore::store {

struct Curl {
  static const Curl& Get() {
    static const Curl& curl = *new Curl();
    return curl;
  }

  SharedLibrary library{"libcurl.so.4", "S3 needs Debian's package libcurl4"};
  KVMCORE_IMPORT(library, curl_easy_cleanup);
  KVMCORE_IMPORT(library, curl_easy_getinfo);
  KVMCORE_IMPORT(library, curl_easy_header);
  KVMCORE_IMPORT(library, curl_easy_init);
  KVMCORE_IMPORT(library, curl_easy_reset);
  KVMCORE_IMPORT(library, curl_easy_setopt);
  KVMCORE_IMPORT(library, curl_easy_strerror);
  KVMCORE_IMPORT(library, curl_global_init);
  KVMCORE_IMPORT(library, curl_multi_add_handle);
  KVMCORE_IMPORT(library, curl_multi_cleanup);
  KVMCORE_IMPORT(library, curl_multi_info_read);
  KVMCORE_IMPORT(library, curl_multi_init);
  KVMCORE_IMPORT(library, curl_multi_perform);
  KVMCORE_IMPORT(library, curl_multi_poll);
  KVMCORE_IMPORT(library, curl_multi_remove_handle);
  KVMCORE_IMPORT(library, curl_multi_wakeup);
  KVMCORE_IMPORT(library, curl_slist_append);
  KVMCORE_IMPORT(library, curl_slist_free_all);
  const bool is_ready = library.status().ok() && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
};

}  // namespace kvmcore::store
