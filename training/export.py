"""From a torch network to an ONNX file that is known to compute the same."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch


def export_onnx(
    network: torch.nn.Module,
    path: Path,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
    tolerance: float = 1e-3,
) -> None:
    network.eval()
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a second where the newer one takes many, and stores no source paths.
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=dynamic_axes,
            opset_version=17,
            dynamo=False,
        )
        expected = network(*inputs.values())
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    found = session.run(list(outputs), {name: tensor.numpy() for name, tensor in inputs.items()})
    for name, have, want in zip(outputs, found, expected if isinstance(expected, tuple) else [expected], strict=True):
        message = f"{path.name}: the exported {name!r} differs from the network's"
        np.testing.assert_allclose(have, want.numpy(), rtol=tolerance, atol=tolerance, err_msg=message)
