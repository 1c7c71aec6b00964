"""Importing this says how to install what the package needs, if it is missing."""

import sys
from pathlib import Path

try:
    import safetensors  # noqa: F401
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    message = (
        f"{error.name} is missing. It comes with the extra pure-exploration[learned]: "
        'in a clone, pip install ".[learned]"'
    )
    if Path(sys.argv[0]).stem == "icpe":  # the command can't catch this, as it lives in here
        print(f"icpe: {message}", file=sys.stderr)
        sys.exit(2)
    raise ModuleNotFoundError(message, name=error.name) from None
