include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kvmcore)

install(TARGETS kvmcore EXPORT kvmcore)
install(DIRECTORY include/kvmcore TYPE INCLUDE)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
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

install(EXPORT kvmcore NAMESPACE kvmcore:: FILE kvmcoreTargets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(kvmcoreConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/kvmcoreConfig.cmake ${PROJECT_BINARY_DIR}/kvmcoreConfigVersion.cmake
        DESTINATION ${package_dir})

# The file finds the prefix from its own place, since `cmake --install --prefix` comes later.
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/kvmcore.pc.in kvmcore.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kvmcore.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
