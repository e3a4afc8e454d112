import os
import tempfile

import pytest
from support import children, eventually


@pytest.fixture(autouse=True)
def nothing_is_left_behind(monkeypatch):
    """Each test has a temporary directory, which must be empty at the end."""
    with tempfile.TemporaryDirectory() as directory:
        monkeypatch.setenv("TMPDIR", directory)
        before = children()
        yield directory
        assert children() == before
        assert eventually(lambda: os.listdir(directory) == [])
