"""Networks to ONNX files, and their weights back, so that any model can be the start of another."""

import warnings
from pathlib import Path

import onnx
import torch

from markerless_slam.core.errors import reading
from markerless_slam.markerless.crop import CROP_PIXELS


def export(network: torch.nn.Module, path: Path, outputs: list[str], any_size: bool) -> None:
    example = torch.zeros(1, CROP_PIXELS, CROP_PIXELS, 3, dtype=torch.uint8)
    # The newer exporter writes the source files' paths into the model.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            path,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": {1: "height", 2: "width"}} if any_size else {},
            opset_version=17,
            do_constant_folding=False,  # which keeps each weight under its name; ONNX Runtime folds them on loading
            dynamo=False,
        )


def take_weights(network: torch.nn.Module, path: Path) -> None:
    with reading(path, Exception):
        graph = onnx.load_from_string(path.read_bytes()).graph
        stored = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in graph.initializer}
        # Equal weights are stored once.
        copies = (node for node in graph.node if node.op_type == "Identity" and node.input[0] in stored)
        stored |= {node.output[0]: stored[node.input[0]] for node in copies}
        missing = network.load_state_dict(stored, strict=False).missing_keys
        if any(weight.requires_grad for name, weight in network.named_parameters() if name in missing):
            raise ValueError("training cannot start from this network, which is of another build")
