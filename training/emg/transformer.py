"""ChatEMG's two-branch Transformer, conditioned on intent, and its export with a key-value cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from cellsense.inference.emg.generator import GENERATOR_FILE
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.inference.emg.parameters import Size
from cellsense.inference.emg.signal import CHANNELS, LEVELS, ROTATIONS, WINDOW_ROWS
from cellsense.training.emg.coding import Smooth, Tables
from cellsense.training.export import export_onnx

SHIPPED_SIZE = Size(layers=2, heads=2, width=64)
ORIGINAL_SIZE = Size(layers=12, heads=8, width=256)


def _split_heads(packed: Tensor, heads: int) -> tuple[Tensor, ...]:
    return torch.unflatten(packed, -1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()


def _attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor | None = None) -> Tensor:
    mixed = scaled_dot_product_attention(query, keys, values, visible, is_causal=visible is None)
    return mixed.transpose(1, 2).flatten(2)


class CachedAttention(torch.autograd.Function):
    """Exports as ONNX Runtime's fused attention, which extends a cache in place instead of copying it every step."""

    @staticmethod
    def forward(
        _: Any, packed: Tensor, keys: Tensor, values: Tensor, last: Tensor, total: Tensor, heads: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = _split_heads(packed, heads)
        positions = torch.arange(int(total) - packed.shape[1], int(total))
        keys, values = keys.index_copy(2, positions, key), values.index_copy(2, positions, value)
        visible = torch.arange(WINDOW_ROWS) <= positions[:, None]
        return _attend(query, keys, values, visible), keys, values

    @staticmethod
    def symbolic(graph: Any, packed: Any, keys: Any, values: Any, last: Any, total: Any, heads: int) -> Any:
        absent = graph.op("prim::Constant")
        absent.setType(torch._C.OptionalType.ofTensor())
        inputs = ("com.microsoft::GroupQueryAttention", packed, absent, absent, keys, values, last, total)
        mixed, longer_keys, longer_values = graph.op(*inputs, num_heads_i=heads, kv_num_heads_i=heads, outputs=3)
        mixed.setType(packed.type().with_sizes([None, None, heads * keys.type().varyingSizes()[-1]]))
        return mixed, longer_keys.setType(keys.type()), longer_values.setType(values.type())


@dataclass
class Cache:
    """Each layer takes its keys and values from the front of `past` and leaves the longer ones in `present`."""

    past: list[Tensor]
    present: list[Tensor]
    last: Tensor
    total: Tensor

    def attend(self, packed: Tensor, heads: int) -> Tensor:
        keys, values = self.past.pop(0), self.past.pop(0)
        mixed: Tensor
        mixed, *longer = CachedAttention.apply(packed, keys, values, self.last, self.total, heads)  # type: ignore[no-untyped-call]
        self.present += longer
        return mixed


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width, self.heads = size.width, size.heads
        self.pack = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.mix = nn.Linear(width, width, bias=False)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width, bias=False)
        )

    def forward(self, x: Tensor, cache: Cache | None, newest_only: bool) -> Tensor:
        packed = self.pack(x)
        mixed = cache.attend(packed, self.heads) if cache else _attend(*_split_heads(packed, self.heads))
        if newest_only:
            x, mixed = x[:, -1:], mixed[:, -1:]
        x = x + self.mix(mixed)
        return x + self.feed(x)  # type: ignore[no-any-return]


class Branch(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(WINDOW_ROWS, size.width))
        self.intent = nn.Parameter(0.02 * torch.randn(len(USUAL_INTENTS), 1, size.width))
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)

    def forward(self, x: Tensor, positions: Tensor, intent: Tensor, cache: Cache | None) -> Tensor:
        x = x + (self.position[positions] + self.intent[intent])
        for block in self.blocks:
            x = block(x, cache, newest_only=cache is not None and block is self.blocks[-1])
        return self.norm(x)  # type: ignore[no-any-return]


class Transformer(nn.Module):
    """Predicts channel 0's next value: the self branch reads that channel, the context branch all eight."""

    def __init__(self, size: Size, tables: bool = False) -> None:
        super().__init__()
        self.size = size
        self.coding = Tables(size.width) if tables else Smooth(size.width)
        self.own, self.context = Branch(size), Branch(size)
        self.join = nn.Linear(2 * size.width, size.width)

    def hidden(self, described: Tensor, positions: Tensor, intent: Tensor, cache: Cache | None = None) -> Tensor:
        own, context = self.coding.embed(described)
        branches = [self.own(own, positions, intent, cache), self.context(context, positions, intent, cache)]
        return self.join(torch.cat(branches, -1))  # type: ignore[no-any-return]

    def forward(self, rows: Tensor, intent: Tensor) -> Tensor:
        """The cumulative probabilities of channel 0 in the row after `rows`, computed from scratch."""
        positions = torch.arange(rows.shape[1])
        described = self.coding.describe(rows, positions)
        return self.coding.cumulative(self.hidden(described, positions, intent)[:, -1], described[:, -1, 0])

    def loss(self, windows: Tensor, intent: Tensor) -> Tensor:
        positions = torch.arange(windows.shape[1] - 1)
        described = self.coding.describe(windows[:, :-1], positions)
        return self.coding.loss(self.hidden(described, positions, intent), described[:, :, 0], windows[:, 1:, 0])


class Stepper(nn.Module):
    """What is exported: all eight channels' distributions, computing only the rows that the cache lacks."""

    def __init__(self, network: Transformer) -> None:
        super().__init__()
        self.network = network

    def forward(self, rows: Tensor, intent: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        coding = self.network.coding
        described = coding.describe(rows, positions)[:, :, torch.tensor(ROTATIONS)].transpose(1, 2).flatten(0, 1)
        last = positions[-1].int()
        cache = Cache(list(past), [], last.repeat(past[0].shape[0]), last + 1)
        hidden = self.network.hidden(described, positions, intent, cache)
        return coding.cumulative(hidden[:, -1], described[:, -1, 0]).reshape(-1, CHANNELS, LEVELS), *cache.present


def export_generator(network: Transformer, folder: Path, example: Tensor, int8: bool = False) -> None:
    """Write the ONNX file, checked on `example`: one completion's first rows."""
    size = network.size
    inputs = {"rows": example[None], "intent": torch.tensor([1]), "positions": torch.arange(len(example))}
    inputs |= {name: torch.zeros(CHANNELS, *size.cache_shape) for name in size.cache_names("past")}
    axes = {"rows": {0: "count", 1: "rows"}, "positions": {0: "new"}, "cumulative": {0: "count"}}
    axes |= {name: {0: "rotations"} for name in size.cache_names("past") + size.cache_names("present")}
    export_onnx(Stepper(network), folder / GENERATOR_FILE, inputs, ["cumulative", *size.cache_names("present")], axes)
    if int8:
        # A step of a large network waits for its weights to come from memory, and these are a quarter the size.
        graph = onnx.load(folder / GENERATOR_FILE)
        products = [node.name for node in graph.graph.node if node.op_type == "MatMul" and "/blocks." in node.name]
        options = {
            "per_channel": True,
            "reduce_range": True,
            "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT},
        }
        quantize_dynamic(graph, folder / GENERATOR_FILE, ["MatMul"], nodes_to_quantize=products, **options)
