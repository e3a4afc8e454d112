# shellcheck shell=bash
# Sourced by every script: where things are, installing packages, and building.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

host_arch=$(uname -m | sed s/aarch64/arm64/)
libraries=(libabsl-dev libarchive-dev libboost-dev libfmt-dev libcli11-dev liburing-dev libslirp-dev
  libglib2.0-dev libcurl4-openssl-dev libfdt-dev libflatbuffers-dev liblz4-dev libseccomp-dev libssl-dev libxxhash-dev
  libzstd-dev zlib1g-dev nlohmann-json3-dev libgtest-dev libgmock-dev libbenchmark-dev)
# shellcheck disable=SC2034
test_tools=(acpica-tools cpio device-tree-compiler e2fsprogs iproute2 openssl skopeo
  squashfs-tools-ng xz-utils zstd)
# qemu-img and qemu-storage-daemon. The arm64 lab goes without them.
# shellcheck disable=SC2034
disk_tools=(qemu-utils qemu-system-common)

# Progress goes to standard error, which leaves standard output to results.
say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

wrong_call() {
  say "usage: $*"
  exit 2
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local log
  log=$("$@" 2>&1 </dev/null) && return
  printf '%s\n' "$log" >&2
  die "failed: $*"
}

# Installs those of the named Debian packages that are missing.
need() {
  command -v dpkg-query >/dev/null || die "this script needs Debian 12; elsewhere, build with CMake"
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  local lock # Two scripts may want the same package at once.
  exec {lock}<"${BASH_SOURCE[0]}"
  flock "$lock"
  say "installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; install those as root, then try again"
    sudo=(sudo)
  fi
  quietly "${sudo[@]}" apt-get update
  quietly "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --yes --no-install-recommends "${missing[@]}"
  exec {lock}<&-
}

# The preset that builds for an architecture on this host.
preset_for() {
  case $1 in
    "$host_arch") echo release ;;
    arm64) echo arm64 ;;
    *) die "an $host_arch host cannot build for $1" ;;
  esac
}

# configure PRESET. For arm64, source packages.sh first.
configure() {
  need g++ cmake ninja-build pkg-config dpkg-dev file flatbuffers-compiler "${libraries[@]}"
  case $1 in
    release | separate) ;;
    arm64)
      need g++-aarch64-linux-gnu
      make_arm64_root
      ;;
    *) need clang-22 libclang-rt-22-dev ;;
  esac
  [[ -f $root/build/$1/build.ninja ]] || quietly cmake -S "$root" --preset "$1"
}

# build PRESET TARGET...
build() {
  configure "$1"
  say "building ${*:2} ($1)"
  quietly flock "$root/build/$1" cmake --build "$root/build/$1" --parallel "$(nproc)" --target "${@:2}"
}

# kvm_backend PRESET prints what is behind /dev/kvm: hardware, software, or none if we cannot use it.
kvm_backend() {
  local report
  report=$("$root/build/$1/bin/vmm" doctor --json) || true
  if [[ $report =~ \"backend\":\ \"([a-z]+)\" ]]; then echo "${BASH_REMATCH[1]}"; else echo none; fi
}
