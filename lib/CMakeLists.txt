# Each schema becomes generated/<its name>_generated.h.
kvmcore_glob(schemas *.fbs)
foreach(schema ${schemas})
  cmake_path(GET schema STEM name)
  list(APPEND schema_headers generated/${name}_generated.h)
endforeach()
list(TRANSFORM schemas PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
add_custom_command(OUTPUT ${schema_headers} DEPENDS ${schemas} VERBATIM
                   COMMAND ${FLATC} --cpp --gen-object-api --reflect-types -o generated ${schemas})
add_custom_target(kvmcore_schema DEPENDS ${schema_headers})

# So that the list of device kinds needs only one line for each.
kvmcore_glob(kinds devices/*/kind.h)
list(TRANSFORM kinds REPLACE ".+" "#include \"\\0\"\n")
string(CONCAT kind_includes ${kinds})
file(CONFIGURE OUTPUT generated/kinds_generated.h CONTENT "${kind_includes}")

kvmcore_glob(sources *.cc)
list(FILTER sources EXCLUDE REGEX ^c/)  # That is a library of its own.
# These parts run once or seldom, and are compiled for size: each page of a program slows its start.
set(cold ${sources})
list(FILTER cold INCLUDE REGEX "^(arch|boot|confine|control|devices/metadata|machine|migration|sandbox|store)/")
list(REMOVE_ITEM sources ${cold})
add_library(kvmcore_cold OBJECT ${cold})
add_library(kvmcore STATIC ${sources})
add_library(kvmcore::kvmcore ALIAS kvmcore)

foreach(target kvmcore kvmcore_cold)
  kvmcore_unite_by_directory(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -ffunction-sections)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE .)
  target_include_directories(${target} SYSTEM PRIVATE  # These are loaded on demand.
    ${libarchive_INCLUDE_DIRS} ${libcurl_INCLUDE_DIRS} ${libssl_INCLUDE_DIRS} ${slirp_INCLUDE_DIRS})
  add_dependencies(${target} kvmcore_schema)
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated ${FLATBUFFERS_INCLUDE_DIR})
  target_precompile_headers(${target} PRIVATE <absl/status/statusor.h> <fmt/core.h> <filesystem> <thread>)
  target_link_libraries(${target}
    PUBLIC absl::statusor
    PRIVATE absl::strings PkgConfig::liblz4 PkgConfig::libseccomp PkgConfig::liburing
            PkgConfig::libxxhash PkgConfig::libzstd Threads::Threads ${CMAKE_DL_LIBS} ZLIB::ZLIB
            $<BUILD_INTERFACE:fmt::fmt-header-only>
            $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
endforeach()

if(CMAKE_BUILD_TYPE STREQUAL Release)  # In a larger file, GCC stops inlining address translation.
  kvmcore_glob(hot memory/*.cc)
  set_source_files_properties(${hot} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

target_compile_options(kvmcore_cold PRIVATE $<$<CONFIG:Release>:-Os>)
target_compile_definitions(kvmcore_cold PRIVATE KVMCORE_VERSION="${PROJECT_VERSION}")

target_sources(kvmcore PRIVATE $<TARGET_OBJECTS:kvmcore_cold>)

# The library carries the guest's agent, so that nothing has to find its file.
set(agent_program ${CMAKE_CURRENT_BINARY_DIR}/generated/agent_program.cc)
file(GENERATE OUTPUT ${agent_program} INPUT ${PROJECT_SOURCE_DIR}/cmake/agent_program.cc.in)
add_custom_command(OUTPUT agent.stamp DEPENDS kvmcore-agent COMMAND ${CMAKE_COMMAND} -E touch agent.stamp)
add_library(kvmcore_agent_program OBJECT ${agent_program})
set_target_properties(kvmcore_agent_program PROPERTIES UNITY_BUILD OFF POSITION_INDEPENDENT_CODE ON)
set_source_files_properties(${agent_program} PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/agent.stamp)
target_sources(kvmcore PRIVATE $<TARGET_OBJECTS:kvmcore_agent_program>)

if(KVMCORE_ARCH STREQUAL arm64)
  target_link_libraries(kvmcore PRIVATE fdt)
  set(pkgconfig_libs -lfdt PARENT_SCOPE)
endif()
