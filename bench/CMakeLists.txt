# A baseline stays in a file of its own, as the library is to the suite.
set(CMAKE_UNITY_BUILD OFF)

file(GLOB harness CONFIGURE_DEPENDS harness/*.cc)
add_library(bench_harness STATIC ${harness} ../vmm/chart.cc ../vmm/svg.cc)
target_include_directories(bench_harness PUBLIC . ..)
target_link_libraries(bench_harness PUBLIC support benchmark::benchmark
                      PRIVATE nlohmann_json::nlohmann_json)

# Each directory that holds a suite.cc becomes the program bench_<directory>.
function(add_suite name)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.cc)
  list(REMOVE_ITEM sources "" ${ARGN})
  add_executable(bench_${name} ${sources})
  target_link_libraries(bench_${name} PRIVATE bench_harness)
endfunction()

# For a suite that shares some sources with bench_published.
function(add_experiment name)
  add_library(experiment_${name} STATIC ${ARGN})
  target_link_libraries(experiment_${name} PUBLIC bench_harness)
  add_suite(${name} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE experiment_${name})
endfunction()

if(KVMCORE_ARCH STREQUAL x86_64)  # These run the small guests.
  add_suite(boot)
  add_dependencies(bench_boot vmm)
  add_experiment(memslot memslot/published_tests.cc baselines/array_slots.cc)
  add_experiment(async-pf async-pf/experiment.cc)
  add_suite(fork)
  add_dependencies(bench_fork vmm)
  add_suite(migrate)
  add_dependencies(bench_migrate vmm)
  add_suite(paging)
  add_suite(race)
  add_dependencies(bench_race vmm)
  add_suite(snapshot)
  add_dependencies(bench_snapshot vmm)
  add_suite(store)
  target_sources(bench_store PRIVATE race/monitor.cc)
  target_link_libraries(bench_store PRIVATE http_relay)
  add_dependencies(bench_store vmm)
  add_suite(published)
  target_link_libraries(bench_published PRIVATE experiment_memslot experiment_async-pf
                        experiment_lpi experiment_cr3 experiment_split)
endif()
add_suite(agent)
add_experiment(cr3 cr3/experiment.cc)
add_experiment(lpi lpi/experiment.cc baselines/lpi_caches.cc)
add_experiment(split split/experiment.cc)
add_suite(io)
target_link_libraries(bench_io PRIVATE PkgConfig::liburing)
