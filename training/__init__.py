import inference  # noqa: F401  (it must set ONNX Runtime up before anything here imports that)
