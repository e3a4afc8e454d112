# Builds as part of kvmcore, or alone against an installed copy.
cmake_minimum_required(VERSION 3.25)
project(kvmcore_examples CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(kvmcore REQUIRED)
endif()

set(examples custom_device its_emulator page_source)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND examples custom_vmm)
endif()
foreach(example ${examples})
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE kvmcore::kvmcore)
endforeach()
add_custom_target(kvmcore_examples DEPENDS ${examples})
