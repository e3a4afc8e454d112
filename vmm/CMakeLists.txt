kvmcore_glob(sources *.cc)
add_executable(vmm ${sources})
kvmcore_unite_by_directory(vmm)
# Only for machine/device_kinds.h, where each kind of device describes its flag.
target_include_directories(vmm PRIVATE ${PROJECT_SOURCE_DIR}/lib)
# A sanitizer makes system calls of its own, which the filter would stop.
target_compile_definitions(vmm PRIVATE KVMCORE_VERSION="${PROJECT_VERSION}" KVMCORE_SANITIZED=${kvmcore_sanitized})
target_link_libraries(vmm PRIVATE kvmcore absl::strings fmt::fmt-header-only CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing here is hot, and every page of the program costs start-up time and memory.
target_compile_options(vmm PRIVATE $<$<CONFIG:Release>:-Os> -ffunction-sections)
target_link_options(vmm PRIVATE LINKER:--gc-sections,-z,now)

# Loading shared libraries would take most of the time to start a guest. So those that the host also
# has as archives are linked in, and come first. libseccomp is under the LGPL, and stays shared.
if(NOT KVMCORE_SANITIZE)
  pkg_check_modules(abseil REQUIRED QUIET absl_statusor absl_strings)
  list(FILTER abseil_STATIC_LIBRARIES INCLUDE REGEX ^absl_)
  foreach(name ${abseil_STATIC_LIBRARIES} lz4 uring xxhash z zstd)
    find_library(archive_${name} lib${name}.a)
    if(archive_${name})
      list(APPEND archives -l:lib${name}.a)
    endif()
  endforeach()
  list(JOIN archives , archives)
  target_link_libraries(vmm PRIVATE "-Wl,--as-needed,--start-group,$<TARGET_FILE:kvmcore>,${archives},--end-group")
  target_link_options(vmm PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,pack-relative-relocs)
endif()
