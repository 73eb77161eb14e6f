"""Inputs and tolerances with which a check can fail, for `verify` and for the self-test.

All of it comes from interpreting the imported model:

- `sizes.py` and `ranges.py` find what the model takes, and `draws.py` makes inputs of that kind;
- `rounding.py` finds how far right code may be off, element by element;
- `coverage.py` damages each layer in turn, to see whether the outputs would show it;
- `search.py` tries one kind of input after another, until they do.
"""
