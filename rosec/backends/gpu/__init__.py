"""CUDA and HIP: the C printer, with a few spellings."""
