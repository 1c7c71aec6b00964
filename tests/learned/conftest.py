import pytest

from learned.devices import cpu_threads


@pytest.fixture(autouse=True)
def one_thread():
    """The tensors are small, and on a busy machine threads only wait for each other."""
    with cpu_threads(1):
        yield
