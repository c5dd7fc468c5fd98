#!/bin/bash
# Compares hosts that wait through a mapped pointer with one that calls e_read:
# pointers.sh [PATH-TO-COREFIELD [ROUNDS]]
set -eu
here=$(dirname "$(readlink -f "$0")")
corefield=$(readlink -f "${1:-$here/../../target/release/corefield}")
rounds=${2:-8000}
eval "$("$corefield" sdk env)"
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
e-gcc -O2 -T "$EPIPHANY_HOME/bsps/current/internal.ldf" "$here/phases.c" -le-lib -o phases.elf
gcc -O2 -pthread -I"$EPIPHANY_HOME/tools/host/include" "$here/waiter.c" \
    -L"$EPIPHANY_HOME/tools/host/lib" -le-hal -o waiter

# Each run is a process of its own, since one use of a pointer counts for the rest of a run.
TIMEFORMAT='%R %U %S'
for way in calls pointer pointer-into-core pointer-and-count pointer-and-sleep pointer-and-thread; do
    { time "$corefield" host --threads 1 -- ./waiter "$way" "$rounds" 2>&3; } 3>&2 2>time.txt
    echo "$way $(cat time.txt)"
done >times.txt
awk 'BEGIN { printf "%-20s %8s %12s %14s\n", "The host waits by", "seconds", "over calls", "processor, s" }
     NR == 1 { calls = $2 }
     { printf "%-20s %8.2f %12.2f %14.2f\n", $1, $2, $2 / calls, $3 + $4 }' times.txt
