include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(fmt)
find_dependency(Threads)
find_dependency(PkgConfig)
pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)

include(${CMAKE_CURRENT_LIST_DIR}/kvmcoreTargets.cmake)
