kvmcore_glob(sources *.cc)
add_library(kvmcore_c_code OBJECT ${sources})
set_target_properties(kvmcore_c_code PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(kvmcore_c_code PRIVATE ..)
target_compile_definitions(kvmcore_c_code PRIVATE KVMCORE_VERSION="${PROJECT_VERSION}")
# abidiff reads the types from the debugging information. Packages are stripped of it.
target_compile_options(kvmcore_c_code PRIVATE $<$<CONFIG:Release>:-Os -g>)
target_link_libraries(kvmcore_c_code
  PUBLIC kvmcore absl::time
  PRIVATE absl::strings fmt::fmt-header-only nlohmann_json::nlohmann_json)

add_library(kvmcore_c SHARED)
add_library(kvmcore::c ALIAS kvmcore_c)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(kvmcore_c PROPERTIES
  OUTPUT_NAME kvmcore EXPORT_NAME c SOVERSION 1 VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
  LINK_DEPENDS ${exports})
target_include_directories(kvmcore_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kvmcore_c PRIVATE kvmcore_c_code)
target_link_options(kvmcore_c PRIVATE LINKER:--as-needed,--gc-sections,--version-script=${exports})
