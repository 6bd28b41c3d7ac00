from tests.report.conftest import browser, page, store

__all__ = ["browser", "page", "store"]
