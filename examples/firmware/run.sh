#!/bin/sh
# Usage: run.sh FOLDER
# Needs rosec[quantize], and Debian's cmake, gcc-arm-none-eabi and qemu-system-arm.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

python "$example/make_model.py" .
cmake -S "$example" -B build -DCMAKE_TOOLCHAIN_FILE="$example/cortex-m4.cmake" \
    -Drosec_DIR="$(rosec --cmake-dir)" -DMODEL_DIR="$PWD" >&2
cmake --build build >&2
qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -serial null -semihosting \
    -kernel build/firmware
