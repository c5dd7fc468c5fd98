#!/bin/bash
# Runs the Myriad's examples and its template crate. Each compares its result with the host's, and
# fails on an error from the checker.
set -euo pipefail
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The template is outside the workspace. Sharing the lock file and the target folder reuses builds.
cp Cargo.lock templates/myriad-kernel/
for machine in myriad1 myriad2; do
    cargo run --quiet --manifest-path templates/myriad-kernel/Cargo.toml --target-dir target \
        -- --machine "$machine" --check --record "$scratch/run.json"
    grep -q "\"machine\": \"$machine\"" "$scratch/run.json"
    cargo run --quiet -p corefield-myriad --example filter -- --machine "$machine" --check
done
cargo run --quiet -p corefield-myriad --example sgemm
