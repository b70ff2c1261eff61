import pytest
from browsers import BROWSERS, launch
from viewer_page import Viewer

SAME_PAGES = pytest.mark.unsanitized(reason="the same pages are made for the first browser")
IN_TURN = [BROWSERS[0], *(pytest.param(name, marks=SAME_PAGES) for name in BROWSERS[1:])]


@pytest.fixture(scope="module", params=IN_TURN)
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
