"""Importing this says how to install what the package needs, if it is missing."""

try:
    import safetensors  # noqa: F401
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{error.name} is missing. It comes with the extra pure-exploration[learned]: "
        'in a clone, pip install ".[learned]"',
        name=error.name,
    ) from None
