set(KVMCORE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

string(COMPARE NOTEQUAL "${KVMCORE_SANITIZE}" "" kvmcore_sanitized)
if(KVMCORE_SANITIZE)
  add_compile_options(-fsanitize=${KVMCORE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -gline-tables-only)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${KVMCORE_SANITIZE})
endif()
