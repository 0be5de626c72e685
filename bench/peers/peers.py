"""Times the Python peers: python3 peers.py cpu|cuda TABLE SECONDS PEER...

Each figure is the median wall time of one whole call, with the input already on the device.
"""

import csv
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
if find_spec("numpy") is None:
    sys.exit(print("NumPy is not installed, so the Python peers are skipped"))
np: Any = import_module("numpy")

Call = Callable[[], object]
# NumPy has no bf16, and f16 has its width.
DTYPES = {"bool": "?", "bf16": "f2"}
# A large input repeats after this many elements or runs, which helps no peer and is quick to make.
PERIOD = 1 << 22


@dataclass
class Row:
    op: str
    name: str
    dtype: str
    shape: str
    argument: str
    run: str
    index: str

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(int, self.shape.split("x")))

    @property
    def multiples(self) -> tuple[int, ...]:
        return tuple(map(int, self.argument.split("x")))

    @property
    def is_transfer(self) -> bool:
        return self.op.startswith("to-")

    def mask(self, shape: tuple[int, ...], dtype: str = "?") -> Any:
        run = max(int(self.run or 1), 1)
        runs = -(-min(math.prod(shape), PERIOD * run) // run)
        bits = np.arange(runs, dtype=np.uint64) ^ np.uint64(0x5EED)
        for _ in range(3):  # the hash of input.rs
            bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        mask = bits >> np.uint64(32) < int(float(self.argument) * 2**32)
        return np.resize(mask.astype(dtype).repeat(run)[: math.prod(shape)], shape)

    @cached_property
    def input(self) -> Any:
        dtype = DTYPES.get(self.dtype) or f"{self.dtype[0]}{int(self.dtype[1:]) // 8}"
        if self.is_transfer or self.op.startswith(("tile", "gather", "scatter")):
            values = np.random.default_rng(2).integers(0, 100, min(math.prod(self.sizes), PERIOD))
            return np.resize(values.astype(dtype), self.sizes)
        return self.mask(self.sizes, dtype)


def torch_calls(torch: Any, device: str, row: Row) -> Iterator[tuple[str, Call]]:
    wait: Call = torch.cuda.synchronize if device == "cuda" else lambda: None
    host = torch.from_numpy(row.input)
    if row.dtype in ("u16", "u32", "u64"):  # PyTorch has few kernels for these
        host = host.view(getattr(torch, f"int{row.dtype[1:]}"))
    if row.is_transfer:
        leaves, copies = list(host), [leaf.to(device, copy=True) for leaf in host]
        if row.op == "to-device":
            yield "torch", lambda: ([leaf.to(device, copy=True) for leaf in leaves], wait())
        elif row.op == "to-host":
            yield "torch", lambda: [a.copy_(b) for a, b in zip(leaves, copies, strict=True)]
        else:
            yield "torch", lambda: [copy.to("cpu", copy=True) for copy in copies]
        return
    call = torch_call(torch, row, host.to(device))
    yield "torch", call if device == "cpu" else lambda: (call(), wait())


def torch_call(torch: Any, row: Row, x: Any) -> Call:
    if row.op.endswith("transposed"):
        axes = list(range(x.dim()))[::-1]
        x = x.permute(axes).contiguous().permute(axes)
    elif row.op == "misaligned":
        x = torch.cat([x.flatten()[:1], x.flatten()])[1:].view(x.shape)
    elif row.op == "stepped":
        x = torch.stack([x, x], -1)[..., 0]
    match row.op:
        case "tile" | "tile-transposed":
            multiples = (1,) * (x.dim() - len(row.multiples)) + row.multiples
            return lambda: x.repeat(multiples)
        case "tile-grad":
            pairs = [size for pair in zip(row.multiples, row.sizes, strict=True) for size in pair]
            tiles, summed = x.repeat(row.multiples).view(pairs), list(range(0, len(pairs), 2))
            return lambda: tiles.sum(summed)
        case "gather" | "gather-rows" | "scatter":
            masked = row.sizes[:1] if row.op == "gather-rows" else row.sizes
            mask = torch.from_numpy(row.mask(masked)).to(x.device)
            values = x[mask]
            return lambda: x.masked_scatter_(mask, values) if row.op == "scatter" else x[mask]
        case "limit":
            count = int(x.count_nonzero())
            return lambda: torch.nonzero_static(x, size=count)
    y = torch.zeros_like(x[(0,) * (x.dim() - 1)])
    calls: dict[str, Call] = {
        "nonzero": lambda: x.nonzero(as_tuple=True),
        "flatnonzero": lambda: x.view(-1).nonzero(),
        "count": lambda: int(x.count_nonzero()),
        "threshold": lambda: (x > 0).nonzero(),
        "compare": lambda: (x > y).nonzero(),
        "csr": x.to_sparse_csr,
    }
    return calls.get(row.op, x.nonzero)


def numpy_calls(numpy: Any, device: str, row: Row) -> Iterator[tuple[str, Call]]:
    x = row.input
    if device == "cpu" and row.op == "where":
        # `argwhere` is this and then a transposing copy.
        yield "numpy", x.nonzero
    elif device == "cpu" and row.op == "tile":
        multiples = row.multiples
        yield "numpy", lambda: numpy.tile(x, multiples)


def cupy_calls(cupy: Any, device: str, row: Row) -> Iterator[tuple[str, Call]]:
    if device != "cuda" or not (row.is_transfer or row.op in ("where", "tile")):
        return
    wait, x = cupy.cuda.runtime.deviceSynchronize, cupy.asarray(row.input)
    if row.op == "where":
        yield "cupy", lambda: (cupy.argwhere(x), wait())
    elif row.op == "tile":
        multiples = row.multiples
        yield "cupy", lambda: (cupy.tile(x, multiples), wait())
    elif row.op == "to-device":
        leaves = list(row.input)
        yield "cupy", lambda: ([cupy.asarray(leaf) for leaf in leaves], wait())
    else:
        targets = list(row.input) if row.op == "to-host" else [None] * len(x)
        pairs = list(zip(x, targets, strict=True))
        yield "cupy", lambda: [leaf.get(out=target) for leaf, target in pairs]


def jax_calls(jax: Any, device: str, row: Row) -> Iterator[tuple[str, Call]]:
    if device != "cuda":
        return
    jax.config.update("jax_enable_x64", True)
    if row.op == "to-device":
        leaves = list(row.input)
        yield "jax", lambda: jax.block_until_ready(jax.device_put(leaves))
    elif row.op in ("where", "tile"):
        # JAX compiles only for a known size, so it is told the count.
        count, x = int(np.count_nonzero(row.input)), jax.device_put(row.input)
        if row.op == "where":
            compiled = jax.jit(lambda a: jax.numpy.argwhere(a, size=count))
        else:
            compiled = jax.jit(lambda a: jax.numpy.tile(a, row.multiples))
        yield "jax", lambda: compiled(x).block_until_ready()


def median_microseconds(call: Call, seconds: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    # A call that takes long is steady, and is not worth three times as long.
    while not times or (len(times) < 1000 and time.perf_counter() < end):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main(device: str, table: str, seconds: str, *names: str) -> None:
    peers = {"torch": torch_calls, "numpy": numpy_calls, "cupy": cupy_calls, "jax": jax_calls}
    wanted = [name for name in names if device == "cuda" or name in ("torch", "numpy")]
    modules = {name: import_module(name) for name in wanted if find_spec(name)}
    for name in wanted:
        print(name, modules[name].__version__ if name in modules else "is not installed")
    with open(table, encoding="utf-8") as file:
        for row in (Row(**cells) for cells in csv.DictReader(file, delimiter="\t")):
            for name, module in modules.items() if "pinned" not in row.op else ():
                try:
                    for who, call in peers[name](module, device, row):
                        figure = median_microseconds(call, float(seconds))
                        print(row.op, row.name, f"{who}={figure:.3f}", sep="\t", flush=True)
                except Exception as error:  # noqa: BLE001 - each library has its own errors
                    print(f"{name} failed on {row.op} {row.name}: {error!r:.200}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
