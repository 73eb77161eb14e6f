"""LLVM IR with explicit vectors, and the object file that it compiles to."""
