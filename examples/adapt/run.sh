#!/bin/sh
# Usage: run.sh FOLDER
# Needs rosec[quantize], and Debian's gcc-arm-none-eabi and qemu-system-arm.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

# Only the last layer is trained. The filters become int8, and stay in flash.
python "$example/../firmware/make_model.py" .
set -- --target=mcu --quantize readings.npy --train --freeze filters
rosec vibration.onnx "$@" --cpu=cortex-m4 --losses=cross_entropy --max-ram=4096 -o vibration
arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -O2 -Wall -Wextra -Ivibration \
    -ffunction-sections -fdata-sections -Wl,--gc-sections \
    -nostartfiles --specs=nano.specs --specs=rdimon.specs -T "$example/../firmware/board.ld" \
    "$example/main.c" "$example/../firmware/startup.c" vibration/vibration.c -lm -o firmware
qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -serial null -semihosting \
    -kernel firmware

rosec weights vibration.onnx "$@" --from learned.bin -o adapted.onnx
