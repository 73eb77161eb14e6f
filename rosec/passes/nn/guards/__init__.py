"""The steps of `guard-operands`: which elements are needed, and what the others may hold."""
