find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(kvmcore_python NB_SUPPRESS_WARNINGS native/call.cc native/handle.cc native/module.cc)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)  # It is not ours to mend.
set_target_properties(kvmcore_python PROPERTIES OUTPUT_NAME _native)
target_link_libraries(kvmcore_python PRIVATE kvmcore_c_code)
target_link_options(kvmcore_python PRIVATE
                    LINKER:--as-needed,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
add_dependencies(kvmcore_python vmm)

# A wheel brings the two libraries that a plain Debian lacks. Abseil's archives cannot go in a
# module. The old kind of search path also serves those libraries' own needs.
set_target_properties(kvmcore_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
target_link_options(kvmcore_python PRIVATE LINKER:--disable-new-dtags)
set(in_the_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS kvmcore_python RUNTIME_DEPENDENCY_SET brought DESTINATION kvmcore ${in_the_wheel})
install(RUNTIME_DEPENDENCY_SET brought PRE_INCLUDE_REGEXES ^libabsl ^liburing PRE_EXCLUDE_REGEXES .
        DESTINATION kvmcore/lib ${in_the_wheel})
install(TARGETS vmm DESTINATION kvmcore ${in_the_wheel})
