# A test's file name says what it needs, and so which program it joins:
#   *_kvm_test.cc   kvm_tests    any /dev/kvm, and userfaultfd
#   *_lab_test.cc   lab_tests    the lab, or KVM on hardware, and the Debian guest
#   *_s3_test.cc    s3_tests     what kvm_tests needs, and MinIO
#   *_test.cc       unit_tests   nothing
# Those in released/ make released_tests, which tests/scripts/released runs.
kvmcore_glob(released released/*_test.cc)
kvmcore_glob(kvm *_kvm_test.cc)
kvmcore_glob(lab *_lab_test.cc)
kvmcore_glob(s3 *_s3_test.cc)
kvmcore_glob(unit *_test.cc)
list(REMOVE_ITEM unit ${kvm} ${lab} ${s3} ${released})

add_library(test_main OBJECT support/main.cc)
target_link_libraries(test_main PUBLIC support GTest::gmock)
target_precompile_headers(test_main PRIVATE support/testing.h <filesystem> <random>)
target_compile_definitions(test_main PUBLIC KVMCORE_SANITIZED=${kvmcore_sanitized})
# Optimizing test bodies takes far longer than running them.
target_compile_options(test_main PUBLIC -O0)

foreach(kind unit kvm lab s3 released)
  add_executable(${kind}_tests ${${kind}})
  kvmcore_unite_by_directory(${kind}_tests)
  target_link_libraries(${kind}_tests PRIVATE test_main)
  target_precompile_headers(${kind}_tests REUSE_FROM test_main)
  add_dependencies(${kind}_tests vmm kvmcore_examples)
endforeach()

target_link_libraries(s3_tests PRIVATE http_relay)
target_link_libraries(released_tests PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(unit_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/lib/generated)
target_sources(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/vmm/outlet.cc)

target_link_libraries(kvm_tests PRIVATE kvmcore_c_code)
target_link_libraries(lab_tests PRIVATE kvmcore_c_code)

add_library(intruder MODULE confine/intruder.cc)
add_dependencies(kvm_tests intruder)

kvmcore_glob(targets fuzz/targets/*.cc)
add_library(fuzz_targets OBJECT ${targets})
target_link_libraries(fuzz_targets PUBLIC support PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fuzz_targets PRIVATE $<$<CONFIG:Release>:-O0>)
target_link_libraries(unit_tests PRIVATE fuzz_targets)

# The "fuzz" preset makes this a libFuzzer program. Elsewhere it is only compiled.
if(KVMCORE_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzz/fuzzer.cc)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT fuzz/fuzzer.cc)
endif()
target_link_libraries(fuzzer PRIVATE fuzz_targets)
