# The components are the Debian packages: vmm, library and headers.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kvmcore)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
# Those files find the prefix from their own place, since `cmake --install --prefix` comes later.
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})

# The manual keeps its places in the checkout, so that its links hold.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME vmm)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(FILES third_party/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/third_party)
foreach(schema devices/block/disk machine/saved_state machine/version_1_devices store/manifest)
  cmake_path(GET schema PARENT_PATH folder)
  install(FILES lib/${schema}.fbs DESTINATION ${CMAKE_INSTALL_DOCDIR}/lib/${folder})
endforeach()
if(KVMCORE_BUILD_VMM)
  install(TARGETS vmm)
  if(TARGET firecracker)  # Not in PATH, where the real one may be.
    install(TARGETS firecracker DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/kvmcore)
    install(FILES $<TARGET_FILE_DIR:firecracker>/jailer DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/kvmcore)
  endif()
  install(FILES vmm/vmm.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES vmm/completion.bash RENAME vmm
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME headers)
install(TARGETS kvmcore EXPORT kvmcore)
install(DIRECTORY include/kvmcore TYPE INCLUDE)
configure_file(cmake/kvmcore.pc.in kvmcore.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kvmcore.pc DESTINATION ${pkgconfig_dir})

if(KVMCORE_BUILD_C)
  install(TARGETS kvmcore_c EXPORT kvmcore LIBRARY COMPONENT library NAMELINK_SKIP)
  # A plain link would hide the archive from C++ programs that link with -lkvmcore.
  install(FILES cmake/libkvmcore.so.in RENAME libkvmcore.so TYPE LIB)
  install(FILES include/kvmcore.h TYPE INCLUDE)
  configure_file(cmake/kvmcore-c.pc.in kvmcore-c.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/kvmcore-c.pc DESTINATION ${pkgconfig_dir})
endif()

install(EXPORT kvmcore NAMESPACE kvmcore:: FILE kvmcoreTargets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(kvmcoreConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/kvmcoreConfig.cmake ${PROJECT_BINARY_DIR}/kvmcoreConfigVersion.cmake
        DESTINATION ${package_dir})
