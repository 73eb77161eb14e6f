"""The steps of `differentiate`.

`tangents` adds the forward derivative, from one rule for each operation. `separation` parts its
loops and branches from the model's, `transposition` runs it backwards, and `jacobian` runs either
in every direction.
"""
