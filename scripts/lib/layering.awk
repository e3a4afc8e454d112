# Checks that each part of the library includes only parts in the rows above its own, that public
# headers include no private ones, and that architecture conditionals stay in arch.
BEGIN {
  rows = split("base; memory confine; paging its mmu boot; kvm devices snapshot; arch cache migration; machine; control store; sandbox; c", row, ";")
  for (i = 1; i <= rows; i++) for (n = split(row[i], names, " "); n > 0; n--) rank[names[n]] = i
}

function complain(what) {
  print FILENAME ":" FNR ": " what
  failed = 1
}

FILENAME !~ /\.(cc|h)$/ || FILENAME == "include/kvmcore.h" { next }

FNR == 1 {
  split(FILENAME, path, "/")
  public = path[1] == "include"
  part = path[public ? 3 : 2]
  if (!(part in rank)) complain(part " is not a part")
}

/^#include ("|<kvmcore\/)/ && !/_generated\.h"/ && !(part == "c" && /"kvmcore\.h"/) {
  split($2, path, /["<\/]/)
  used = path[path[2] == "kvmcore" ? 3 : 2]
  if (used != part && !(used in rank && rank[used] < rank[part])) complain(part " may not use " used)
  if (public && path[2] != "kvmcore") complain("a public header may not use a private one")
}

/__(x86_64|aarch64)__/ && part != "arch" { complain("an architecture conditional outside arch") }

END { exit failed }
