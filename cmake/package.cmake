# `cpack` in the build directory makes three Debian packages of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL vmm library headers)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The kvmcore project")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(KVMCORE_ARCH STREQUAL arm64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()

# Release 0.1 was one package, of this name.
set(CPACK_DEBIAN_PACKAGE_CONFLICTS kvmcore)
set(CPACK_DEBIAN_PACKAGE_REPLACES kvmcore)

# These are loaded or run on demand: for a user network, for stores and TLS, and for sandboxes.
set(on_demand "libslirp0, libcurl4, libssl3, e2fsprogs, libarchive13, skopeo, squashfs-tools-ng")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "virtiofsd | qemu-system-common")

set(CPACK_DEBIAN_VMM_PACKAGE_NAME kvmcore-vmm)
set(CPACK_DEBIAN_VMM_DESCRIPTION "vmm, which boots Linux or runs a container image as a sandbox, and the manual.")
set(CPACK_DEBIAN_VMM_PACKAGE_SECTION misc)
set(CPACK_DEBIAN_VMM_PACKAGE_RECOMMENDS "${on_demand}, cpio, kmod, xz-utils")  # Those for vmm setup.

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libkvmcore1)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The shared library, with the C API.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_RECOMMENDS "${on_demand}, kvmcore-vmm")
# So that dpkg runs ldconfig, and programs that are packaged against it can depend on it.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_HEADERS_PACKAGE_NAME libkvmcore-dev)
set(CPACK_DEBIAN_HEADERS_DESCRIPTION "The headers for C and C++, and the static library with the C++ API.")
set(CPACK_DEBIAN_HEADERS_PACKAGE_SECTION libdevel)
set(depends "libkvmcore1 (= ${PROJECT_VERSION})" libabsl-dev liblz4-dev libseccomp-dev liburing-dev
            libxxhash-dev libzstd-dev pkg-config zlib1g-dev)
if(KVMCORE_ARCH STREQUAL arm64)
  list(APPEND depends libfdt-dev)
endif()
list(JOIN depends ", " CPACK_DEBIAN_HEADERS_PACKAGE_DEPENDS)
include(CPack)
