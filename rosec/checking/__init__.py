"""Whether generated code is right: references, comparisons, and the search for a fault."""
