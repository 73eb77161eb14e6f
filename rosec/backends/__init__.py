"""The back ends. Each prints the same library, and decides nothing that a pass could."""
