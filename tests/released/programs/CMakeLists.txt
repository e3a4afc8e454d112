# Builds a release's examples, and its tests that use only the public API, against an installed
# copy of today's library. tests/scripts/released sets RELEASE to its tree and TESTS to those tests.
cmake_minimum_required(VERSION 3.25)
project(released_programs CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
find_package(kvmcore REQUIRED)
find_package(fmt REQUIRED)
find_package(GTest REQUIRED CONFIG)

include(${RELEASE}/cmake/architecture.cmake)
include(${RELEASE}/cmake/sources.cmake)
add_subdirectory(${RELEASE}/examples examples)
add_subdirectory(${RELEASE}/tests/guests tests/guests)

# The tests' helpers use this one private header, which is only arithmetic.
file(COPY ${RELEASE}/lib/base/bits.h DESTINATION private/base)

list(TRANSFORM TESTS PREPEND ${RELEASE}/tests/)
add_executable(tests ${TESTS} ${RELEASE}/tests/support/files.cc ${RELEASE}/tests/support/main.cc
                     ${RELEASE}/tests/support/process.cc)
target_include_directories(tests PRIVATE ${RELEASE}/tests ${PROJECT_BINARY_DIR}/private)
target_precompile_headers(tests PRIVATE ${RELEASE}/tests/support/testing.h)
target_compile_definitions(tests PRIVATE KVMCORE_SOURCE_DIR="${RELEASE}" KVMCORE_SANITIZED=0
                                         KVMCORE_BINARY_DIR="${PROJECT_BINARY_DIR}"
                                         KVMCORE_ARCH="${KVMCORE_ARCH}")
target_link_libraries(tests PRIVATE kvmcore::kvmcore absl::strings fmt::fmt GTest::gmock)

add_library(intruder MODULE ${RELEASE}/tests/control/intruder.cc)
set_target_properties(intruder PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests)
