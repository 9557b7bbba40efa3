import pytest

from tests.faults.cluster import ClusterHarness
from tests.faults.servers import LoggedRedis


@pytest.fixture
def cluster(apache_only, kafka, tmp_path):
    with LoggedRedis() as redis, ClusterHarness(kafka, redis, tmp_path) as cluster:
        yield cluster
