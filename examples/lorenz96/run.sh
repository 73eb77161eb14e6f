#!/bin/sh
# Usage: run.sh FOLDER
# Needs rosec[verify], gfortran, and Debian's libopenmpi-dev and openmpi-bin.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

python "$example/closure.py" make closure.onnx
rosec closure.onnx --target=fortran --train --losses=none --derivatives=vjp --reproducible -o closure
make -s -C closure
mpifort -O1 -Iclosure "$example/lorenz96.f90" closure/libclosure.a -o lorenz96

solve() { mpirun -n 2 --oversubscribe --bind-to none ./lorenz96 "$@"; }
rm -f whole.checkpoint stopped.checkpoint
solve 200 whole.checkpoint
solve 70 stopped.checkpoint
solve 200 stopped.checkpoint
cmp whole.checkpoint stopped.checkpoint
echo "the run that was stopped ends with the same bits"

rosec weights closure.onnx --from stopped.checkpoint -o tuned.onnx
python "$example/closure.py" check tuned.onnx
