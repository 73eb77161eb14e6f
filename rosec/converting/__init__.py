"""`rosec convert`: PyTorch's files to ONNX. Nothing else in rosec loads one, or imports PyTorch."""
