"""What one fit hands to the next, and its form as JSON."""

import hashlib
from typing import Any, NamedTuple

import torch

from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.doubt import Forecast
from botorch_rbi.surrogate.likelihood import Structure
from botorch_rbi.surrogate.search import Memory

WarmStart = dict[str, Any]

# Stored studies hold warm starts. One of another version is ignored, which costs one slower fit.
_VERSION = 3


class Record(NamedTuple):
    """A finished fit.

    Attributes:
        keys: The `row_keys` of its data.
        covered: The range of values that its warp covers.
        memory: Structures with their hyperparameters, the best first.
        forecasts: By key and in the order of their making, what was predicted for results.
    """

    keys: list[str]
    covered: list[float]
    memory: Memory
    forecasts: dict[str, Forecast]


def row_keys(data: Data) -> list[str]:
    """A short name for each row, by which a later fit knows it wherever it then stands."""
    rows = torch.column_stack([data.unit, data.y, data.known_noise, data.unknown]).cpu().numpy()
    return [hashlib.blake2b(row.tobytes(), digest_size=5).hexdigest() for row in rows]


def to_json(record: Record, num_inputs: int) -> WarmStart:
    return {
        "version": _VERSION,
        "inputs": num_inputs,
        "rows": record.keys,
        "covered": record.covered,
        "structures": [
            structure._asdict() | {"parameters": {k: v.tolist() for k, v in parameters.items()}}
            for structure, parameters in record.memory.items()
        ],
        "forecasts": [[key, *forecast] for key, forecast in record.forecasts.items()],
    }


def from_json(stored: WarmStart | None, num_inputs: int, device: torch.device) -> Record | None:
    """The record, unless it is of another version or of other inputs."""
    if not stored or (stored.get("version"), stored.get("inputs")) != (_VERSION, num_inputs):
        return None
    memory = {
        Structure(*(entry[field] for field in Structure._fields)): {
            name: torch.tensor(values, dtype=torch.double, device=device)
            for name, values in entry["parameters"].items()
        }
        for entry in stored["structures"]
    }
    return Record(stored["rows"], stored["covered"], memory, forecasts_in(stored))


def forecasts_in(stored: WarmStart | None) -> dict[str, Forecast]:
    """Those of a stored record, unless it is of another version."""
    rows = stored["forecasts"] if stored and stored.get("version") == _VERSION else []
    return {key: Forecast(*values) for key, *values in rows}
