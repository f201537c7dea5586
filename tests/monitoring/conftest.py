from tests.storage.conftest import store_location

__all__ = ["store_location"]
