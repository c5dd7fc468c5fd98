#!/bin/sh
# Runs the solver's tests on its NEON kernels, under qemu-user.
set -eu
cd "$(dirname "$0")/../.."
target=aarch64-unknown-linux-gnu

if [ "$(uname -m)" = aarch64 ]; then
    echo "NEON: this machine has it, so cargo test has covered it."
    exit
fi

if [ -d "$(rustc --print sysroot)/lib/rustlib/$target" ]; then
    echo "NEON: using Rust's own standard library for $target."
elif ! command -v micromamba >/dev/null; then
    rustup target add "$target"
else
    # A standard library works only with the compiler that built it, so take both from conda-forge.
    version=1.94.0
    toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/corefield/rust-$version-aarch64
    if [ ! -d "$toolchain/lib/rustlib/$target" ]; then
        micromamba create --quiet --yes --no-deps --prefix "$toolchain" --channel conda-forge \
            "rust=$version" "rust-std-x86_64-unknown-linux-gnu=$version" "rust-std-$target=$version"
    fi
    export RUSTC="$toolchain/bin/rustc"
fi

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
# Emulated arithmetic is slow, and the largest tests exercise nothing that is NEON's own.
cargo test --ignore-rust-version --target "$target" --target-dir target/neon \
    --package corefield-refine --test refine -- --skip large_ --skip does_not_depend_on \
    ${COREFIELD_MATRICES:+--include-ignored}
