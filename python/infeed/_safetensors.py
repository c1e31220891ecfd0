"""The safetensors format: a length, a JSON header, and the arrays end to end."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ._arrays import Array, dtype_name, numpy_dtype
from ._errors import DataError, SpecError

_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_NAMES = {code: name for name, code in _CODES.items()}


def checked_dtype(name: str, dtype: np.dtype[np.generic]) -> str:
    """The name of a type that a step's folder can hold."""
    if dtype_name(dtype) not in _CODES:
        raise SpecError(f"{name} is {dtype}, but a step holds only {', '.join(_CODES)}")
    return dtype_name(dtype)


def save(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes arrays by name."""
    header, end = {}, 0
    for name, array in arrays.items():
        code, start, end = _CODES[checked_dtype(name, array.dtype)], end, end + array.nbytes
        header[name] = {"dtype": code, "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for array in arrays.values():
            file.write(array.tobytes())


def load(path: Path) -> dict[str, Array]:
    """Reads arrays by name."""
    data = memoryview(path.read_bytes())
    body = 8 + int.from_bytes(data[:8], "little")
    arrays = {}
    try:
        header = json.loads(bytes(data[8:body]))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            values = np.frombuffer(data[body:][start:end], numpy_dtype(_NAMES[entry["dtype"]]))
            arrays[name] = values.reshape(entry["shape"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is not a whole safetensors file ({error})") from None
    return arrays
