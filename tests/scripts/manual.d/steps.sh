# shellcheck shell=bash
# What a page's tests are written in. Each host has a terminal of the same name, which runs one script at
# a time. Where a host or a terminal is optional, it is `here`.

declare -A shell_of # Each terminal's process.
questions=0
readonly patience=600 # In seconds.

# open_terminal NAME HOST SCRIPT runs it in the background, until a line of it fails.
open_terminal() {
  local files=${work:?}/$1 input
  rm -f "$files".{in,out}
  mkfifo "$files.in"
  touch "$files.out"
  exec {input}<>"$files.in" # Before we go on, since a pipe that nobody holds loses what is typed.
  (
    trap - ERR # `finish` judges the status.
    on "$2" bash -e -o pipefail -c "$3"
  ) <&"$input" {input}<&- &>>"$files.out" &
  shell_of[$1]=$!
  exec {input}<&-
}

# start [HOST] begins that host's commands of the block under test.
start() {
  local host=${1:-here} commands
  commands=$(shell_block "${page:?}" "${block:?}" | commands_for "$host")
  [[ $commands ]] || die "block $block has no commands for $host"
  open_terminal "$host" "$host" "$commands"
  followed+=("$host")
}

# finish [TERMINAL [STATUS]] waits for its script to end with that status, by default 0.
finish() {
  local terminal=${1:-here} status=0
  eventually has_ended "$terminal"
  wait "${shell_of[$terminal]}" || status=$?
  expect "the status on $terminal" "$status" "${2:-0}"
}

# follow [HOST] runs them to their end.
follow() {
  start "$@"
  finish "$@"
}

has_ended() { ! kill -0 "${shell_of[$1]}" 2>/dev/null; }

# output [TERMINAL] prints all that its latest script has written.
output() { tr -d '\r' <"$work/${1:-here}.out"; }

# shows PATTERN [TERMINAL]
shows() { grep --text --extended-regexp --quiet -e "$1" "$work/${2:-here}.out"; }

shows_or_has_ended() { shows "$1" "$2" || has_ended "$2"; }

# await PATTERN [TERMINAL]
await() {
  eventually shows_or_has_ended "$1" "${2:-here}"
  shows "$@" || die "${2:-here} ended without showing '$1'"
}

# await_shell [TERMINAL] waits for a guest to boot.
await_shell() { await '^[~/] # ' "$@"; }

# type_in LINE [TERMINAL]
type_in() { echo "$1" 1<>"$work/${2:-here}.in"; }

# in_guest COMMAND [TERMINAL] types it at the guest's shell, where it must succeed.
in_guest() {
  local answer=answer-$((++questions))
  type_in "$1; echo $answer=\$?" "${@:2}"
  await "$answer=[0-9]" "${@:2}"
  shows "$answer=0" "${@:2}" || die "this failed in the guest: $1"
}

# power_off [TERMINAL] ends the guest, and with it the script.
power_off() {
  type_in 'poweroff -f' "$@"
  finish "$@"
}

# boot HOST FLAGS starts a guest that a block takes for granted, on the terminal `guest`.
boot() {
  open_terminal guest "$1" "vmm run --kernel vmlinuz --initrd initrd.img --api-sock vm.sock $2"
  await_shell guest
}

# api SOCKET METHOD PATH [BODY] prints the answer, and fails if the request is refused.
api() { curl --silent --fail-with-body --unix-socket "$1" -X "$2" "http://localhost$3" ${4:+--data "$4"}; }

# eventually COMMAND... repeats it until it succeeds.
eventually() {
  local deadline=$((SECONDS + patience))
  until "$@"; do
    ((SECONDS < deadline)) || die "waited in vain for: $*"
    sleep 0.5
  done
}

# expect WHAT FOUND WANTED
expect() { [[ $2 == "$3" ]] || die "$1 is '$2', and not '$3'"; }

# expect_json FILTER fails unless jq finds it true of standard input.
expect_json() {
  local json
  json=$(cat)
  [[ $(jq "$1" <<<"$json") == true ]] || die "'$1' is not true of: $json"
}

show_terminals() {
  local terminal
  for terminal in "${!shell_of[@]}"; do
    say "the last lines on $terminal:"
    output "$terminal" | tail --lines 20 | awk 1 >&2 # Which ends the last line.
  done
}
