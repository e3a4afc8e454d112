# A baseline stays in a file of its own, as the library is to the suite.
set(CMAKE_UNITY_BUILD OFF)

file(GLOB harness CONFIGURE_DEPENDS harness/*.cc)
add_library(bench_harness STATIC ${harness} ../vmm/chart.cc ../vmm/svg.cc)
target_include_directories(bench_harness PUBLIC . ..)
target_link_libraries(bench_harness PUBLIC support benchmark::benchmark
                      PRIVATE nlohmann_json::nlohmann_json)

# Each directory that holds a suite.cc becomes the program bench_<directory>.
function(add_suite name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_executable(bench_${name} ${sources} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE bench_harness)
endfunction()

if(KVMCORE_ARCH STREQUAL x86_64)  # These run the small guests.
  add_suite(boot)
  add_dependencies(bench_boot vmm)
  add_suite(memslot baselines/array_slots.cc)
  add_suite(paging)
  add_suite(async-pf)
  add_suite(race)
  add_dependencies(bench_race vmm)
  add_suite(snapshot)
  add_dependencies(bench_snapshot vmm)
endif()
add_suite(cr3)
add_suite(io)
target_link_libraries(bench_io PRIVATE PkgConfig::liburing)
add_suite(split)
add_suite(lpi baselines/lpi_caches.cc)
