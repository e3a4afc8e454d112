kvmcore_glob(sources *.cc)
add_library(vmm_code OBJECT ${sources})
set_target_properties(vmm_code PROPERTIES UNITY_BUILD_BATCH_SIZE 0)  # Each batch would compile CLI11.
# `vmm setup` carries its script.
file(READ sandbox/set-up-guest.sh script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sandbox/set-up-guest.sh)
file(CONFIGURE OUTPUT generated/set_up_guest_generated.h @ONLY
     CONTENT "#pragma once\ninline constexpr auto kSetUpGuestScript = R\"script(@script@)script\";\n")
target_include_directories(vmm_code SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# docs/architecture.md says what it uses of lib's private headers.
target_include_directories(vmm_code PRIVATE . ${PROJECT_SOURCE_DIR}/lib)
target_include_directories(vmm_code SYSTEM PRIVATE ${libssl_INCLUDE_DIRS})  # It is loaded on demand.
# A sanitizer makes system calls of its own, which the filter would stop.
target_compile_definitions(vmm_code PRIVATE KVMCORE_VERSION="${PROJECT_VERSION}" KVMCORE_SANITIZED=${kvmcore_sanitized})
target_link_libraries(vmm_code PRIVATE kvmcore absl::strings absl::time fmt::fmt-header-only CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing here is hot, and every page of the program costs start-up time and memory.
target_compile_options(vmm_code PRIVATE $<$<CONFIG:Release>:-Os> -ffunction-sections)

add_executable(vmm)
target_link_libraries(vmm PRIVATE vmm_code)
target_link_options(vmm PRIVATE LINKER:--gc-sections,-z,now)

# Loading shared libraries would take most of the time to start a guest. So those that the host also
# has as archives are linked in, and come first. libseccomp is under the LGPL, and stays shared.
if(NOT KVMCORE_SANITIZE)
  pkg_check_modules(abseil REQUIRED QUIET absl_statusor absl_strings absl_time)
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

  # The same code with no shared library at all, for a jailer's empty root.
  add_executable(firecracker $<TARGET_OBJECTS:vmm_code>)
  set_target_properties(firecracker PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS $<TARGET_FILE:kvmcore>)
  target_link_libraries(firecracker PRIVATE
    "-Wl,--start-group,$<TARGET_FILE:kvmcore>,${archives},--end-group" -lseccomp
    $<$<STREQUAL:${KVMCORE_ARCH},arm64>:-lfdt>)
  target_link_options(firecracker PRIVATE -static-pie
                      LINKER:--gc-sections,--wrap=dlopen,--wrap=dlerror,--wrap=getaddrinfo)
  add_custom_command(TARGET firecracker POST_BUILD COMMAND
                     ${CMAKE_COMMAND} -E create_symlink firecracker $<TARGET_FILE_DIR:firecracker>/jailer)
  add_dependencies(firecracker kvmcore)
  add_dependencies(vmm firecracker)
endif()
