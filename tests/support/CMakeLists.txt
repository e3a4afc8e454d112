# Shared by tests and benchmarks, both of which may use the library's private headers.
add_library(support STATIC files.cc process.cc virtio_driver.cc)
target_include_directories(support PUBLIC .. ${PROJECT_SOURCE_DIR}/lib)
target_compile_definitions(support PUBLIC KVMCORE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                          KVMCORE_BINARY_DIR="${PROJECT_BINARY_DIR}"
                                          KVMCORE_ARCH="${KVMCORE_ARCH}")
target_link_libraries(support PUBLIC kvmcore fmt::fmt absl::strings Boost::headers)
add_dependencies(support guests)

add_library(http_relay STATIC http_relay.cc)
target_link_libraries(http_relay PUBLIC support)
