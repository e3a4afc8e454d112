# shellcheck shell=bash
# Each step also prints what it cost, which is where docs/benchmarks.md has a sandbox's figures from.
# shellcheck source-path=SCRIPTDIR/..
source "${manual:?}/fixtures/meters.sh"

answer=49995000

set_up() {
  add_hosts builder busy spare
  mount_cgroups
  give_registry builder
  give_store builder busy spare
  give_certificate busy host
  give_certificate spare host
  give_apt
  quietly on builder vmm setup
  cat >job.py <<'JOB'
import json, sqlite3
table = sqlite3.connect(":memory:")
table.execute("create table rows (n, text)")
table.executemany("insert into rows values (?, ?)", ((n, json.dumps([n])) for n in range(10000)))
print(table.execute("select sum(n) from rows").fetchone()[0])
JOB
  cp job.py builder/
  cp job.py busy/
}

# in_box HOST BOX COMMAND...
in_box() { on "$1" vmm exec --api-sock "$2" -- "${@:3}"; }

# run_job HOST BOX...
run_job() {
  local box
  for box in "${@:2}"; do expect "$box's answer" "$(in_box "$1" "$box" python3 - <job.py)" $answer; done
}

# expect_names HOST BOX...
expect_names() {
  local box
  for box in "${@:2}"; do expect "the host name" "$(in_box "$1" "$box" uname -n)" "$box"; done
}

# stop HOST BOX...
stop() {
  local box
  for box in "${@:2}"; do on "$1" vmm ctl --api-sock "$box" stop; done
}

# print_caches LABEL HOST
print_caches() {
  figure "$1/caches" "page cache $(mib "$(room "$2.shm")"), on disk $(mib "$(room "$2/.cache/kvmcore")")"
}

# size_in FIELD prints the size that `vmm snapshot info` gives there.
size_in() { vmm snapshot info builder/warm | sed -n "s/^$1  *//p"; }

block_1() {
  follow builder
  vmm snapshot info builder/warm --json | expect_json '.held_disks | length == 2'
  figure snapshot/memory "$(size_in data) of pages, stored in $(size_in stored)"
  figure snapshot/disk "$(mib "$(room builder/warm)")"
}

block_2() {
  test ! -e builder/warm/memory.working-set
  follow builder
  expect "the answer" "$(output builder)" $answer
  test -s builder/warm/memory.working-set
}

block_3() {
  metered push follow builder
  on builder vmm snapshot list s3://bucket/fleet --json | expect_json 'map(.name) == ["python-1"]'
}

block_4() {
  metered first follow busy
  expect "the answer" "$(output busy)" $answer
  (($(counted first sent_bytes) < $(counted push received_bytes))) || die "the first restore fetched everything"
  print_memory first
  print_caches first busy
}

block_5() {
  metered next-three follow busy
  print_memory next-three
  (($(counted next-three sent_bytes) < 1 << 20)) || die "later restores fetched the snapshot again"
  metered their-jobs run_job busy box{2..4}
  print_memory next-three their-jobs
  expect_names busy box{1..4}
}

block_6() {
  metered pulled follow busy
  print_memory pulled
  test -s busy/python-1/memory.working-set
  in_box busy box5 sh -c 'echo from-box5 >/inherited'
}

block_7() {
  metered fork follow busy
  print_memory fork
  print_memory pulled fork-parent
  expect "the child's file" "$(in_box busy box6 cat /inherited)" from-box5
  metered fork-job run_job busy box6
  print_memory fork fork-job
}

block_8() {
  metered limited follow busy
  print_memory limited
  metered limited-job in_box busy box7 python3 -c 'data = b"x" * (200 << 20); assert data.count(b"x") == 200 << 20'
  print_memory limited limited-job
  (($(charged limited anon) < 112 << 20)) || die "box7 holds more than its limit"
}

# The guide advises against the second of these steps, and says what it costs.
fork_a_clone_from_the_store() {
  sleep 30 # For so long the host takes the name on trust.
  metered warmed on spare vmm restore s3://bucket/fleet/python-1 --api-sock parent --detach
  expect "the number of leases that a warmed host took" "$(counted warmed PutObject)" 0
  print_memory warmed
  metered store-fork on spare vmm fork --api-sock parent --child-api-sock child --detach
  print_memory warmed store-fork-parent
  print_caches store-fork spare
  stop spare parent child
}

block_9() {
  metered warm follow spare
  print_caches warm spare
  (($(room spare.shm) > $(room builder/warm/memory))) || die "the page cache lacks the snapshot"
  fork_a_clone_from_the_store
}

all_listen() { [[ $(output spare | sed -n '/listening on/p' | wc --lines) == 7 ]]; }

drain() {
  start spare
  eventually all_listen
  follow busy
}

block_10() {
  metered drain drain
  figure drain/moved "$(output busy | jq '.moved_bytes / 104857.6 | round / 10' | xargs) MiB"
  output busy | jq --slurp . | expect_json 'length == 7 and all(.[:5][]; .moved_bytes < 32 * 1048576)'
  expect "what is left on the busy host" "$(find busy -type s)" ''
  expect_names spare box{1..7}
  expect "the child's file" "$(in_box spare box6 cat /inherited)" from-box5
  run_job spare box1 box7
}

# The page's namespace has no processes but its own.
all_have_ended() { ! grep --quiet --no-messages --line-regexp vmm /proc/[0-9]*/comm; }

block_11() {
  stop spare box{1..7}
  eventually all_have_ended
  metered collect follow spare
  shows '^packs: [1-9][0-9]* removed, 0 kept' spare
  expect "the number of empty caches" "$(output spare | grep -c ' holds 0 B ')" 2
  on builder vmm snapshot list s3://bucket/fleet --json | expect_json '. == []'
}
