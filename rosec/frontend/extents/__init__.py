"""Extents that the inputs' values decide.

An operator names such an extent with a `Count`, and every other operator takes that for one more
size. When the graph is complete, `resolving` builds it again without counts: each such axis gets
the room of its bound, and a layout that says which of its slots hold elements. No pass sees one.
"""
