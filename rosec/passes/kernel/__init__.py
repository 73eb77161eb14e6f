"""Passes that turn `nn` into kernels, and simplify those.

Their index maps run between three spaces of coordinates:

- A kernel's *iteration space* has an axis for each loop, and a reduction adds its own.
- A *tensor space* has the tensor's indices. A load or a store maps iterations into it.
- A kernel that is rebuilt has a *new* iteration space, and a map from that to the *old* one.
"""
