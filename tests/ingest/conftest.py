import pytest

from wagonwatch.local.apache_kafka import missing_tools
from wagonwatch.local.schema_registry import LocalRegistry


@pytest.fixture(scope="session")
def schema_registry():
    if cause := missing_tools():
        pytest.skip(f"needs the real Schema Registry, but {cause}")
    with LocalRegistry() as registry:
        yield registry
