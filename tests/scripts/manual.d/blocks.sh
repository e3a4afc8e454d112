# shellcheck shell=bash
# Reads a page's shell blocks, and the prompts in them.
# shellcheck source-path=SCRIPTDIR
source "${root:?}/tests/scripts/readme.sh"

manual=$root/tests/scripts/manual.d

# shell_block PAGE N prints it, or fails.
shell_block() { code_block "$root/docs/$1.md" 'sh|bash|shell|console' "$2"; }

# count_blocks PAGE
count_blocks() {
  local count=0
  while shell_block "$1" $((count + 1)) >/dev/null; do count=$((count + 1)); done
  echo "$count"
}

# has_test PAGE N
has_test() { grep --quiet --no-messages "^block_$2() " "$manual/pages/$1.sh"; }

# hosts_named prints the names in a block's prompts, such as `one` for `one$`.
hosts_named() { sed -nE 's/^([a-z]+)\$ .*/\1/p' | sort --unique; }

# commands_for HOST prints what a block has that host run: all of it, if it has no prompts. A bare `$`
# is for any host. After a prompt, indented lines go on with the command, and others are its output.
commands_for() {
  awk -v host="$1" '
    NR == 1 { prompted = /^[a-z]*\$ / }
    !prompted { print; next }
    /^[a-z]*\$ / { ours = $1 == "$" || $1 == host "$"; sub(/^[a-z]*\$ +/, ""); if (ours) print; next }
    /^[^ ]/ { ours = 0 }
    ours { print }'
}
