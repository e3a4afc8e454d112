# `cpack` in the build directory makes a Debian package of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The kvmcore project")
set(CPACK_PACKAGE_DESCRIPTION "A C++20 library, its headers, and vmm, a program that boots Linux with it.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION misc)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

# What it takes to link the static library, and libslirp, which that loads for a user network.
set(depends libabsl-dev liblz4-dev libseccomp-dev libslirp0 liburing-dev libxxhash-dev libzstd-dev
            pkg-config zlib1g-dev)
if(KVMCORE_ARCH STREQUAL arm64)
  list(APPEND depends libfdt-dev)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS   # For stores and TLS, and for sandboxes.
    "libcurl4, libssl3, cpio, e2fsprogs, kmod, libarchive13, skopeo, squashfs-tools-ng, xz-utils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "virtiofsd | qemu-system-common")
include(CPack)
