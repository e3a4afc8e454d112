# The guest's init. The library carries a copy of it, so it takes none of the host's flags.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" COMPILE_DEFINITIONS "" LINK_OPTIONS "")
include(${PROJECT_SOURCE_DIR}/cmake/warnings.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cc ${PROJECT_SOURCE_DIR}/lib/sandbox/wire/*.cc)
add_executable(kvmcore-agent ${sources})
set_target_properties(kvmcore-agent PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(kvmcore-agent PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/lib)
target_compile_options(kvmcore-agent PRIVATE -Os -ffunction-sections -fdata-sections)
target_link_options(kvmcore-agent PRIVATE -static -s LINKER:--gc-sections)
