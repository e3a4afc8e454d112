# shellcheck shell=bash
# Holds each shell block of the manual to having a test, here or elsewhere. Source blocks.sh first.

# PAGE:N, and what runs that block.
declare -A covered_elsewhere=(
  [benchmarks:1]=tests/scripts/bench
  [published:1]=tests/scripts/bench
  [contributing:1]=.ci/run
  [embedding:1]=tests/scripts/package
)

complain() {
  say "$@"
  complaints=$((complaints + 1))
}

# Those two run our scripts, and never read the block. So it may have nothing else.
only_calls_our_scripts() {
  ! shell_block "$1" "$2" | grep -Ev '^([A-Z]+=[^ ]* )*scripts/(test|lint|bench)( [-a-z0-9 ]*)?$' >/dev/null
}

# account_for PAGE N
account_for() {
  case ${covered_elsewhere[$1:$2]-} in
    '') has_test "$1" "$2" || complain "no test runs shell block $2 of docs/$1.md; see tests/scripts/manual" ;;
    .ci/run | tests/scripts/bench)
      only_calls_our_scripts "$1" "$2" || complain "shell block $2 of docs/$1.md has a command that no test runs"
      ;;
  esac
}

# Prints PAGE:N for each block that has a test.
claims() {
  printf '%s\n' "${!covered_elsewhere[@]}"
  grep --only-matching --with-filename '^block_[0-9]*' "${manual:?}"/pages/*.sh | sed -E 's|.*/||; s/\.sh:block_/:/'
}

account_for_every_block() {
  local complaints=0 page count number claim
  local -A counts
  for page in $(basename --suffix .md "${root:?}"/docs/*.md); do
    count=$(count_blocks "$page")
    counts[$page]=$count
    for ((number = 1; number <= count; number++)); do account_for "$page" "$number"; done
  done
  for claim in $(claims); do
    page=${claim%:*} number=${claim#*:}
    ((number <= ${counts[$page]-0})) || complain "docs/$page.md has no shell block $number, but there is a test of it"
  done
  ((complaints == 0)) || exit 1
}
