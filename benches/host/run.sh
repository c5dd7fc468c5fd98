#!/bin/sh
# Measures load-and-run rounds, large copies and polling: run.sh [PATH-TO-COREFIELD [OPTION...]]
set -eu
here=$(dirname "$(readlink -f "$0")")
corefield=$(readlink -f "${1:-$here/../../target/release/corefield}")
eval "$("$corefield" sdk env)"
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
e-gcc -O2 -T "$EPIPHANY_HOME/bsps/current/internal.ldf" "$here/device.c" -o device.elf
gcc -O2 -I"$EPIPHANY_HOME/tools/host/include" "$here/host.c" -L"$EPIPHANY_HOME/tools/host/lib" \
    -le-hal -o host
[ $# -eq 0 ] || shift
"$corefield" host "$@" -- ./host
