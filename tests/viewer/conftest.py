import pytest
from browsers import BROWSERS, launch
from viewer_page import Viewer


@pytest.fixture(scope="module", params=BROWSERS)
def open_viewer(request, tmp_path_factory):
    with launch(request.param, tmp_path_factory.mktemp(request.param)) as tab:
        yield Viewer(tab)


@pytest.fixture
def viewer(open_viewer):
    """A tab in each browser in turn. The page must throw nothing."""
    open_viewer.tab.errors.clear()
    yield open_viewer
    open_viewer.tab.evaluate("0")  # Errors come before its answer.
    assert open_viewer.tab.errors == []
