# shellcheck shell=bash
# Completes vmm's subcommands and flags from its own --help, and anything else as a file name.
_vmm() {
  local word help command=("${1/#\~/$HOME}") subcommands
  help=$("${command[@]}" --help 2>/dev/null)
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}" ''; do
    subcommands=$(sed -n '/^Subcommands:/,/^$/ s/^  \([a-z0-9-]\+\) .*/\1/p' <<<"$help")
    [[ $word && $'\n'$subcommands$'\n' == *$'\n'"$word"$'\n'* ]] || continue
    command+=("$word")
    help=$("${command[@]}" --help 2>/dev/null)
  done

  local words=$subcommands
  if [[ $3 == --* && $help =~ $'\n'"  $3 "[^\ ] ]]; then # The flag takes a value, perhaps from a list.
    words=$(sed -n "s/^  $3 [A-Z]*:{\([^}]*\)}.*/\1/p" <<<"$help" | tr , ' ')
  elif [[ $2 == -* ]]; then
    words=$(sed -n 's/^ \{2,4\}\(-h,\)\?\(--[a-z-]*\).*/\2/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _vmm vmm
