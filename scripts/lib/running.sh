# shellcheck shell=bash
# Where tests run, and how two share the machine. Source common.sh first.

# together FUNCTION ARGUMENT ARGUMENT calls FUNCTION with each of the two at once, and fails if
# either call does. Each is a job of its own, since `set -e` has no effect on the left of `||`.
together() {
  local first second status=0
  "$1" "$2" &
  first=$!
  "$1" "$3" &
  second=$!
  wait "$first" || status=1
  wait "$second" || status=1
  return "$status"
}

# in_two_shards shares the tests of `command`, a GoogleTest program, between two processes, as most
# use one core. Its arguments go before each, as a lab does.
in_two_shards() {
  local host=("$@")
  # shellcheck disable=SC2317,SC2154 # `together` calls it.
  run_shard() { "${host[@]}" env GTEST_TOTAL_SHARDS=2 "GTEST_SHARD_INDEX=$1" "${command[@]}"; }
  together run_shard 0 1
}

# choose_kvm_host PRESET sets kvm_host to what goes before a command that needs /dev/kvm and
# userfaultfd: nothing if this user has both here, and otherwise the lab.
# shellcheck disable=SC2034
choose_kvm_host() {
  local report
  report=$("${root:?}/build/$1/bin/vmm" doctor --json) || true
  kvm_host=()
  [[ $report != *'"usable": false'* ]] || kvm_host=("$root/scripts/lab" "${host_arch:?}" --)
}

# in_lab_with_a_guest COMMAND... runs it in the lab, as a user who has run `vmm setup`. Call
# make_sandbox_guest first.
in_lab_with_a_guest() {
  # shellcheck disable=SC2016 # It is for that shell.
  "$root/scripts/lab" "$host_arch" -- sh -ec 'export HOME=/var/tmp; mkdir -p ~/.cache/kvmcore/images
    ln -s "$0" ~/.cache/kvmcore/images/; exec "$@"' "$root/build/images/sandbox-$host_arch/guest" "$@"
}
