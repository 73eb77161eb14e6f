#!/bin/sh
# Usage: run.sh FRONTEND.tflite CLASSIFIER.tflite SOUND.wav FOLDER [LABEL...]
# The first model turns a window of samples into int8 features, and the second scores many frames
# of them. A label that starts with _ is no keyword. The default ones are micro_speech's.
# Needs rosec, and Debian's gcc-arm-none-eabi and qemu-system-arm.
set -eu
[ $# -ge 4 ] || { sed -n 's/^# Usage/usage/p' "$0" >&2; exit 2; }
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$4"

python "$example/samples.py" "$3" "$4/sound.pcm"
rosec "$1" --target=mcu --cpu=cortex-m4 --name=frontend -o "$4/frontend"
rosec "$2" --target=mcu --cpu=cortex-m4 --name=classifier -o "$4/classifier"
cd "$4"
shift 4
[ $# -gt 0 ] || set -- _silence_ _unknown_ yes no
printf '"%s",\n' "$@" > labels.inc

arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -O2 -Wall -Wextra \
    -I. -Ifrontend -Iclassifier -nostartfiles --specs=nano.specs --specs=rdimon.specs \
    -T "$example/../update/board.ld" "$example/main.c" "$example/../firmware/startup.c" \
    frontend/frontend.c classifier/classifier.c -o firmware
qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -serial null -semihosting \
    -kernel firmware
