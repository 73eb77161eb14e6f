"""The Fortran back end: one standard module, and the builds with the flags that make it fast."""
