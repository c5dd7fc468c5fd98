#!/bin/sh
# The recipe for the epiphany-elf toolchain. `corefield sdk install` runs it one step at a time:
#
#     build.sh STEP [TARBALL]
#
# in a scratch folder, with PREFIX (where to install), PATCHES and JOBS set. Every step may be
# run again after an interruption.
set -eu

export PATH="$PREFIX/bin:$PATH" MAKEINFO=true
# The user's settings are meant for their own programs.
unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH \
    GCC_EXEC_PREFIX MAKEFLAGS MFLAGS

# The sources predate the languages that newer compilers assume, C23 and C++20.
c_dialect=-std=gnu11 cxx_dialect=-std=gnu++11

# unpack NAME TARBALL [TAR OPTIONS]: a fresh, patched source tree in NAME-source.
unpack() {
    name=$1 tarball=$2
    shift 2
    rm -rf "$name-source" "$name-build"
    mkdir "$name-source"
    tar -xf "$tarball" -C "$name-source" --strip-components=1 --no-same-owner "$@"
    for file in "$PATCHES/$name"-*.patch; do
        [ ! -e "$file" ] || patch -d "$name-source" -p1 --batch --fuzz=0 <"$file"
    done
}

# configure NAME [OPTIONS]: a fresh build tree in NAME-build.
configure() {
    name=$1
    shift
    rm -rf "$name-build"
    mkdir "$name-build"
    cd "$name-build"
    "../$name-source/configure" --target=epiphany-elf --prefix="$PREFIX" \
        --disable-nls --disable-werror --with-system-zlib --without-zstd "$@"
}

# build NAME TARGETS
build() {
    name=$1
    shift
    make -C "$name-build" -j"$JOBS" MAKEINFO=true "$@"
}

case $1 in
unpack-binutils)
    unpack binutils "$2"
    ;;
configure-binutils)
    configure binutils --disable-gdb --disable-sim --disable-gprof --disable-gprofng \
        --disable-libctf --enable-plugins --without-debuginfod --without-msgpack \
        --disable-warn-rwx-segments --disable-warn-execstack \
        --enable-deterministic-archives CFLAGS="-O1 $c_dialect" CXXFLAGS="-O1 $cxx_dialect"
    ;;
build-binutils)
    build binutils all-binutils all-gas all-ld
    build binutils install-strip-binutils install-strip-gas install-strip-ld
    ;;
unpack-newlib)
    unpack newlib "$2"
    ;;
unpack-gcc)
    unpack gcc "$2" --exclude='*/gcc/testsuite/g*' --exclude='*/gcc/ada' --exclude='*/libgo' \
        --exclude='*/libphobos' --exclude='*/libstdc++-v3/testsuite/[0-9]*'
    # Start-up code and system calls are the SDK's own, so libgloss is left out.
    ln -s ../newlib-source/newlib gcc-source/newlib
    ;;
configure-gcc)
    # An unoptimised compiler builds in half the time, and Epiphany programs are small. Wide
    # streams and a second kind of std::string would each double the time of the C++ library.
    configure gcc --enable-languages=c,c++,lto --with-newlib --without-isl --disable-libssp \
        --disable-libquadmath --disable-shared --disable-threads --disable-gcov \
        --disable-plugin --disable-libcc1 --disable-analyzer --enable-lite-exit \
        --enable-newlib-io-long-long --enable-newlib-io-c99-formats \
        --disable-libstdcxx-pch --disable-libstdcxx-dual-abi --disable-libstdcxx-verbose \
        --disable-libstdcxx-filesystem-ts --disable-wchar_t \
        CFLAGS="-O0 $c_dialect" CXXFLAGS="-O0 $cxx_dialect" \
        CFLAGS_FOR_TARGET=-O2 CXXFLAGS_FOR_TARGET=-Os
    ;;
build-gcc)
    build gcc all-gcc all-lto-plugin
    ;;
build-libraries)
    build gcc all-target-libgcc all-target-newlib
    ;;
install-gcc)
    JOBS=1
    build gcc install-strip-gcc install-target-libgcc install-target-newlib
    ;;
build-c++-library)
    # An interrupted configuration would pass for a finished one.
    rm -rf gcc-build/epiphany-elf/libstdc++-v3
    build gcc all-target-libstdc++-v3
    JOBS=1
    build gcc install-target-libstdc++-v3
    ;;
*)
    echo "build.sh: unknown step $1" >&2
    exit 2
    ;;
esac
