"""Fixtures that all the end-to-end tests share. Plain helpers are in support.py."""

import pytest


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keeps perf's build-id cache, and any debuginfod setting, apart from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        patch.setenv("PERF_BUILDID_DIR", str(home / ".debug"))
        patch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
        patch.delenv("DEBUGINFOD_URLS", raising=False)
        yield home
