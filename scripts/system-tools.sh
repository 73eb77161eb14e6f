#!/bin/sh
# Usage: system-tools.sh PACKAGE...
# Installs those of the named Debian packages whose tools are missing, where it has the right to.
# Elsewhere it names them, which under CI=true is a failure.
set -eu

present() {
    case $1 in
    gcc-arm-none-eabi) command -v arm-none-eabi-gcc ;;
    libnewlib-arm-none-eabi) [ -f "$(arm-none-eabi-gcc -print-file-name=libm.a)" ] ;;
    gcc-riscv64-unknown-elf) command -v riscv64-unknown-elf-gcc ;;
    picolibc-riscv64-unknown-elf) [ -f "$(riscv64-unknown-elf-gcc -print-file-name=picolibc.specs)" ] ;;
    qemu-system-misc) command -v qemu-system-riscv32 ;;
    gcc-aarch64-linux-gnu | gfortran-aarch64-linux-gnu) command -v "aarch64-linux-gnu-${1%%-*}" ;;
    libc6-dev-arm64-cross) [ -f "$(aarch64-linux-gnu-gcc -print-file-name=libc.a)" ] ;;
    libomp-19-dev) [ -f "$(clang-19 -print-resource-dir)/include/omp.h" ] ;;
    clang-tools-19) [ -x "$(clang-19 -print-prog-name=clang-linker-wrapper)" ] ;;
    flang-19) command -v flang-new-19 || command -v flang-new || command -v flang ;;
    llvm-*-linker-tools) [ -f "/usr/lib/${1%-linker-tools}/lib/LLVMgold.so" ] ;;
    gcc-12-offload-nvptx) command -v x86_64-linux-gnu-accel-nvptx-none-gcc-12 ;;
    mlir-19-tools) command -v mlir-opt-19 ;;
    libnetcdff-dev) command -v nf-config ;;
    libopenmpi-dev) mpifort --version ;;
    openmpi-bin) command -v mpirun ;;
    qemu-user) command -v qemu-aarch64 ;;
    *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing() {
    for package; do present "$package" || printf ' %s' "$package"; done
}

install() {
    $as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "$@" >/dev/null
}

wanted=$(missing "$@")
[ -n "$wanted" ] || exit 0

as_root=
[ "$(id -u)" = 0 ] || as_root="sudo -n"
if $as_root apt-get --version >/dev/null 2>&1; then
    echo "Installing with apt-get:$wanted"
    $as_root apt-get update -qq || true
    # Failing that, one at a time: a package that this release lacks must not hold back the others.
    install $wanted || for package in $wanted; do install "$package" || true; done
    wanted=$(missing "$@")
    [ -n "$wanted" ] || exit 0
fi

echo "Missing, by their Debian names:$wanted" >&2
[ "${CI:-}" != true ] || exit 1
echo "What needs them will be skipped." >&2
