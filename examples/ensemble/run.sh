#!/bin/sh
# Usage: run.sh FOLDER
# Needs rosec[verify], gfortran, and Debian's libopenmpi-dev and openmpi-bin.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"

python "$example/make_members.py" "$example/../chemistry.onnx"
for member in 1 2 3 4 5; do
    rosec weights member$member.onnx -o member$member.weights
done
rosec "$example/../chemistry.onnx" --target=fortran --weights=file -o chemistry
make -s -C chemistry
mpifort -O2 -fopenmp -Ichemistry "$example/ensemble.f90" chemistry/libchemistry.a -o ensemble

OMP_NUM_THREADS=2 mpirun -n 2 --oversubscribe --bind-to none ./ensemble
