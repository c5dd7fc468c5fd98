#!/bin/bash
# Times the simulated solve at n = 1000 against the native one, and then the full study on two threads.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo build --quiet --release --workspace --bin corefield --example speed
target/release/examples/speed
TIMEFORMAT='the full study: %1R s'
time target/release/corefield study refinement --threads 2 -o "$scratch"
