"""Where the files that ship beside the packages are, in a checkout and in a wheel alike."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STATIC = ROOT / "static"
TEMPLATES = ROOT / "templates"
MODELS = ROOT / "models_onnx"
