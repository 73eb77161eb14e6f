"""A library in upstream MLIR's `func`, `scf`, `arith`, `math` and `memref`, for `rosec-opt`."""
