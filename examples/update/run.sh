#!/bin/sh
# Usage: run.sh OLD.tflite NEW.tflite FOLDER
# The models are two trainings of one quantised architecture with state, an input and an output.
# Needs rosec[verify], and Debian's gcc-arm-none-eabi and qemu-system-arm.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$3"

# The firmware is built once, from the old model. Of the new one it only ever gets an image.
rosec "$1" --target=mcu --cpu=cortex-m4 --weights=file --name=wake -o "$3/wake"
rosec weights "$2" --target=mcu --cpu=cortex-m4 -o "$3/update.weights"
python "$example/record.py" "$1" "$2" "$3"
cd "$3"
arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -O2 -Wall -Wextra -Iwake \
    -nostartfiles --specs=nano.specs --specs=rdimon.specs -T "$example/board.ld" \
    "$example/main.c" "$example/../firmware/startup.c" wake/wake.c -lm -o firmware

# The factory programs the first slot.
qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -serial null -semihosting \
    -kernel firmware -device loader,file=wake/wake.weights,addr=0x100000
