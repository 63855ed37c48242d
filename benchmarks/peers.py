"""Other ways to get all of a model's hidden states, from a padded batch of ids and its mask."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Forward = Callable[[Tensor, Tensor], object]


class AllLayers(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        return self.network(ids, attention_mask=mask, output_hidden_states=True).hidden_states


def stock_transformers(network: Any) -> Forward:
    layers, device = AllLayers(network), network.device
    return lambda ids, mask: torch.stack(layers(ids.to(device), mask.to(device))).half().cpu()


def runtimes(network: Any, precision: str, folder: Path) -> dict[str, Forward]:
    """Those that are installed and have this precision on a CPU. `network` is in float32."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "openvino"))):
        return {}
    import onnxruntime
    import openvino

    file, threads = str(folder / "model.onnx"), torch.get_num_threads()
    ids, mask = torch.full((2, 8), 5), torch.ones(2, 8, dtype=torch.int64).tril(6)
    sizes = {name: {0: "sentences", 1: "tokens"} for name in ("ids", "mask")}
    torch.onnx.export(
        AllLayers(network).eval(),
        (ids, mask),
        file,
        input_names=list(sizes),
        dynamic_axes=sizes,
        dynamo=False,
    )
    hint = {"float32": "f32", "bfloat16": "bf16"}[precision]
    compiled = openvino.compile_model(
        file, "CPU", {"INFERENCE_PRECISION_HINT": hint, "INFERENCE_NUM_THREADS": threads}
    )
    found: dict[str, Forward] = {
        "OpenVINO": lambda ids, mask: compiled([ids.numpy(), mask.numpy()], share_outputs=True)
    }
    if precision == "float32":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(file, options)
        found["ONNX Runtime"] = lambda ids, mask: session.run(
            None, {"ids": ids.numpy(), "mask": mask.numpy()}
        )
    return found
