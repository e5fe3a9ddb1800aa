import pytest

from . import surface


@pytest.fixture(scope="module")
def server(start_module_server):
    return start_module_server(*surface.SERVER_FLAGS)
