kvmcore_glob(sources *.cc)
add_executable(vmm ${sources})
kvmcore_unite_by_directory(vmm)
# Only for machine/device_kinds.h, where each kind of device describes its flag.
target_include_directories(vmm PRIVATE ${PROJECT_SOURCE_DIR}/lib)
# A sanitizer makes system calls of its own, which the filter would stop.
target_compile_definitions(vmm PRIVATE KVMCORE_VERSION="${PROJECT_VERSION}" KVMCORE_SANITIZED=${kvmcore_sanitized})
target_link_libraries(vmm PRIVATE kvmcore absl::strings fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing here is hot, and every page of the program costs start-up time and memory.
target_compile_options(vmm PRIVATE $<$<CONFIG:Release>:-Os> -ffunction-sections)
target_link_options(vmm PRIVATE LINKER:--gc-sections,-z,now)

# Loading Abseil's 24 shared libraries would take a quarter of the time to start a guest.
find_library(ABSL_STATIC libabsl_status.a)
if(ABSL_STATIC)
  pkg_check_modules(abseil REQUIRED QUIET absl_statusor absl_strings)
  list(FILTER abseil_STATIC_LIBRARIES INCLUDE REGEX ^absl_)
  list(TRANSFORM abseil_STATIC_LIBRARIES REPLACE "(.+)" "-l:lib\\1.a")
  target_link_libraries(vmm PRIVATE -Wl,--as-needed,--start-group ${abseil_STATIC_LIBRARIES} -Wl,--end-group)
endif()
