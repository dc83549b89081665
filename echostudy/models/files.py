"""Model files: safetensors weights with a JSON card.

torch is imported only where weights are handled, so that reading a card is fast.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json
from safetensors import SafetensorError, safe_open

from echostudy.cache import write_atomically
from echostudy.errors import StudyError

if TYPE_CHECKING:
    from torch import Tensor, nn

FORMAT_VERSION = 2
"""Version 2 has card fields, such as `two_stage`, that a reader of version 1 would ignore without an error."""
# One header entry holds everything, because safetensors writes several in a nondeterministic order.
_HEADER_KEY = "echostudy"
MAX_HEADER_BYTES = 4 << 20
_CARD_LIMITS = {"size": 1024, "width": 256, "structures": 256}


def save_model(path: str | Path, network: nn.Module, card: Mapping[str, Any]) -> None:
    """Write the weights and a JSON-serializable `card`. Equal weights and cards give identical files."""
    from safetensors.torch import save

    header = json.dumps({"version": FORMAT_VERSION, "card": card}, sort_keys=True)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    with write_atomically(Path(path)) as temporary:
        temporary.write_bytes(save(tensors, metadata={_HEADER_KEY: header}))


def read_card(path: str | Path) -> dict[str, Any]:
    """Return the card that `save_model` stored, with each mapping's keys sorted.

    Raises:
        StudyError: If the file is missing or corrupt, or has a later format version.
    """
    path = require_model_file(path)
    try:
        with path.open("rb") as raw_file:
            if int.from_bytes(raw_file.read(8), "little") > MAX_HEADER_BYTES:
                raise ValueError
        with safe_open(path, framework="numpy") as file:
            header = from_json((file.metadata() or {})[_HEADER_KEY])
        version, card = header["version"], header["card"]
        is_supported = version in range(1, FORMAT_VERSION + 1)
        if is_supported and any(card.get(name, 0) > limit for name, limit in _CARD_LIMITS.items()):
            raise ValueError
    except SafetensorError, AttributeError, KeyError, TypeError, ValueError:
        raise StudyError(
            f"{path.name} is not an echostudy model file, or is corrupt. Copy or train it again."
        ) from None
    if not is_supported:
        raise StudyError(
            f"{path.name} has model format {version}, and this echostudy reads formats 1 to {FORMAT_VERSION}. "
            "Use the release that wrote it, or train it again."
        )
    return card


def load_network[Network: nn.Module](build: Callable[[], Network], path: str | Path) -> Network:
    """Build the network that a model file's card describes, and load the file's weights into it.

    Raises:
        StudyError: If the weights do not match. A network larger than the file is rejected before allocation.
    """
    import torch

    with torch.device("meta"):
        parameter_count = sum(parameter.numel() for parameter in build().parameters())
    if parameter_count > require_model_file(path).stat().st_size:
        raise StudyError(
            f"The card of {Path(path).name} describes {parameter_count:,} parameters, more than the file "
            "holds. Copy or train it again."
        )
    network = build()
    load_weights(network, path)
    return network


def load_weights(network: nn.Module, path: str | Path) -> None:
    """Load a file written by `save_model` into `network`.

    Raises:
        StudyError: As `read_card` and `load_state`.
    """
    from safetensors.torch import load_file

    read_card(path)
    load_state(network, load_file(path), remedy="Build the network that the file's card describes.")


def load_state(network: nn.Module, state: Mapping[str, Tensor], *, remedy: str) -> None:
    """Load `state` into `network` if every name and shape matches.

    Raises:
        StudyError: On a mismatch, with `remedy` at the end of the message. `network` is then unchanged.
    """
    expected = network.state_dict()
    # Batch norm's step counters do not affect the output, and old files have none.
    state = {name: expected[name] for name in expected if name.endswith("num_batches_tracked")} | dict(state)
    mismatches = {
        "missing": [name for name in expected if name not in state],
        "unexpected": [name for name in state if name not in expected],
        "with a different shape": [
            name for name in expected if name in state and state[name].shape != expected[name].shape
        ],
    }
    if errors := [f"{len(names)} {kind} (first: {names[0]})" for kind, names in mismatches.items() if names]:
        raise StudyError(f"The weights do not match the network: {'; '.join(errors)}. {remedy}")
    network.load_state_dict(state)


def require_model_file(path: str | Path) -> Path:
    """Return `path` with `~` expanded, or raise StudyError if it is not a file."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise StudyError(f"There is no model file at {path}. Check the path.")
    return path
