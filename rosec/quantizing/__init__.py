"""`--quantize`: what comes before and after ONNX Runtime's quantiser.

`samples` splits the user's arrays, `folding` prepares the float model, `choosing` says which of its
nodes become int8 and `weights` which need other scales, `quantizer` has that done, and `measuring`
fills in the `report`.
"""
