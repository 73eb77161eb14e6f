#!/bin/sh
# Usage: run.sh FOLDER [STEPS]
# Needs rosec, and nvcc with a GPU or else g++ for the emulator. GPU=cuda, hip or emulator chooses;
# hip needs an architecture too, such as ARCH=gfx90a.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

if [ -z "${GPU:-}" ]; then
    GPU=emulator
    if command -v nvcc >/dev/null && nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then GPU=cuda; fi
fi

rosec "$example/../chemistry.onnx" --target=gpu -o chemistry
case $GPU in
cuda)
    make -s -C chemistry GPU=cuda ARCH="${ARCH:=native}"
    nvcc -std=c++17 -O3 -arch="$ARCH" -Ichemistry "$example/diffusion.cu" \
        chemistry/libchemistry.a -o diffusion
    ;;
hip)
    make -s -C chemistry GPU=hip ARCH="${ARCH:?name the architecture, such as gfx90a}"
    cp "$example/diffusion.cu" .
    export HIP_PLATFORM=amd
    hipcc -std=c++17 -O3 --offload-arch="$ARCH" -Ichemistry diffusion.cu \
        -Lchemistry -lchemistry -o diffusion
    ;;
emulator)
    echo "on an emulated GPU"
    ${CXX:-g++} -std=c++17 -O1 -I"$example/../../runtime/emulator" -Ichemistry \
        -x c++ "$example/diffusion.cu" chemistry/chemistry.cu -o diffusion
    ;;
*)
    echo "GPU must be cuda, hip or emulator" >&2
    exit 2
    ;;
esac
./diffusion "${2:-10}"
