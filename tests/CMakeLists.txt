# A test's file name says what it needs, and so which program it joins:
#   *_kvm_test.cc   kvm_tests    any /dev/kvm, and userfaultfd
#   *_lab_test.cc   lab_tests    the lab, or KVM on hardware, and the Debian guest
#   *_test.cc       unit_tests   nothing
file(GLOB kvm CONFIGURE_DEPENDS */*_kvm_test.cc)
file(GLOB lab CONFIGURE_DEPENDS */*_lab_test.cc)
file(GLOB unit CONFIGURE_DEPENDS */*_test.cc)
list(REMOVE_ITEM unit ${kvm} ${lab})

add_library(test_main OBJECT support/main.cc)
target_link_libraries(test_main PUBLIC support GTest::gmock)
target_precompile_headers(test_main PRIVATE support/testing.h <filesystem> <random>)
# Optimizing test bodies takes far longer than running them.
target_compile_options(test_main PUBLIC -O0)

foreach(kind unit kvm lab)
  add_executable(${kind}_tests ${${kind}})
  target_link_libraries(${kind}_tests PRIVATE test_main)
  target_precompile_headers(${kind}_tests REUSE_FROM test_main)
  add_dependencies(${kind}_tests vmm its_emulator page_source)
endforeach()

# The "fuzz" preset makes this a libFuzzer program. Elsewhere it is only compiled.
if(KVMCORE_SANITIZE MATCHES fuzzer)
  add_executable(its_fuzzer fuzz/its_fuzzer.cc)
  target_link_options(its_fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(its_fuzzer OBJECT fuzz/its_fuzzer.cc)
endif()
target_link_libraries(its_fuzzer PRIVATE support)
