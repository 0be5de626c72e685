"""Checks the `npy` example against NumPy: python3 check_npy.py PATH_OF_THE_BINARY."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def arrays() -> Iterator[np.ndarray]:
    values = np.random.default_rng(1).integers(0, 3, (3, 40, 50))
    for index, name in enumerate(TYPES):
        array = values.astype(np.dtype(name).newbyteorder("<>"[index % 2]))
        yield np.asfortranarray(array) if index % 3 == 0 else array
    yield np.array([np.nan, -0.0, np.inf, 1e-45, 0], np.float32)
    yield np.array([1j, 0, -0.0], ">c8")
    yield from [np.array(5), np.array(0.0), np.zeros((2, 0, 3)), np.zeros(0, bool)]


def run(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.argv[1], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def check_results(array: np.ndarray) -> None:
    jobs: list[tuple[list[str], np.ndarray]] = [
        (["argwhere"], np.argwhere(array)),
        (["tile", "2,3"], np.tile(array, (2, 3))),
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.npy"), Path(folder, "out.npy")
        np.save(source, array)
        for job, expected in jobs:
            outcome = run(*job, source, target)
            assert outcome.returncode == 0, (array.dtype, outcome.stderr)
            found, native = np.load(target), expected.astype(expected.dtype.newbyteorder("="))
            assert (found.dtype, found.shape) == (native.dtype, native.shape), (job, array.dtype)
            assert found.tobytes() == native.tobytes(), (job, array.dtype)


def check_refusals(folder: Path) -> None:
    good, text, cut, junk, kept = (folder / f"{name}.npy" for name in "abcde")
    np.save(good, np.ones(100))
    np.save(text, np.array(["a"]))
    cut.write_bytes(good.read_bytes()[:-9])
    junk.write_text("not an array")
    kept.write_text("kept")
    refusals: list[tuple[list[object], str]] = [
        (["argwhere", folder / "missing.npy", kept], "missing.npy"),
        (["argwhere", text, kept], "<U1"),
        (["argwhere", cut, kept], "cannot read all"),
        (["argwhere", junk, kept], "magic"),
        (["argwhere", good, folder / "no" / "out.npy"], "cannot write"),
        (["argwhere", good, "/dev/full"], "cannot write"),
        (["tile", "-1,2", good, kept], "negative"),
        (["tile", "2,x", good, kept], "2,x"),
        (["tile", "1000000,1000000", good, kept], "out of memory"),
    ]
    for arguments, cause in refusals:
        outcome = run(*arguments)
        assert outcome.returncode == 1 and outcome.stderr.count("\n") == 1, outcome
        assert cause in outcome.stderr and kept.read_text() == "kept", outcome


if __name__ == "__main__":
    with ThreadPoolExecutor(8) as pool, tempfile.TemporaryDirectory() as scratch:
        refused = pool.submit(check_refusals, Path(scratch))
        checked = len(list(pool.map(check_results, arrays())))
        refused.result()
    print(f"npy gives NumPy's results on {checked} arrays, and refuses bad input")
