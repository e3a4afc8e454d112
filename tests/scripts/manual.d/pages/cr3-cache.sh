# shellcheck shell=bash
set_up() {
  add_hosts here
  mount -t tracefs none /sys/kernel/tracing
  printf 'built:\n\tseq 1000 | sort >built\n' >here/Makefile
}

block_1() {
  follow
  test -s here/built
  expect "the number of models of some switches" "$(output | grep -c '^Modelled: [1-9][0-9]* switches')" 2
  shows '^previous-roots ' # Only the trace is run in every mode.
  expect "the sweep" "$(cut -d , -f 2 here/sweep.csv | xargs)" 'entries 4 16 64'
  grep -q '</svg>' here/sweep.svg
}
