"""What runs in the folder that `make gpu-check` writes. It imports neither rosec nor onnx."""
