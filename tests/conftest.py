import pytest
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
# Shrinking a whole history takes minutes. `--hypothesis-profile shrinking` asks for it.
settings.register_profile("shrinking", settings.get_profile("seeded"))
settings.register_profile("seeded", settings.get_profile("seeded"), phases=[Phase.explicit, Phase.generate])
settings.load_profile("seeded")

pytest_plugins = ["tests.services", "tests.harness"]

SERVER_FIXTURES = {"kafka", "redis_server", "apache_only", "schema_registry"}

# Folders and modules whose tests take long, or start servers or a browser without those fixtures.
SLOW = [
    "tests/alerts/test_replay.py",
    "tests/alerts/test_simulated_advice.py",
    "tests/archive/test_kills.py",
    "tests/archive/test_losses.py",
    "tests/backtest/test_simulated.py",
    "tests/deploy/test_compose.py",
    "tests/deploy/test_kubernetes.py",
    "tests/ebm/test_commands.py",
    "tests/examples/test_tasks.py",
    "tests/faults",
    "tests/forward/test_alertmanager.py",
    "tests/ingest/test_deployment.py",
    "tests/local",
    "tests/manual/test_tutorial.py",
    "tests/report/test_report.py",
    "tests/retrain/test_command.py",
    "tests/retrain/test_cronjob.py",
    "tests/security",
    "tests/shares/test_cluster.py",
    "tests/shares/test_commands.py",
    "tests/shares/test_units.py",
    "tests/test_demo.py",
    "tests/training/test_parts.py",
    "tests/training/test_training.py",
    "tests/training/test_units.py",
    "tests/web",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark the tests that `make check` leaves out, before `-m` chooses among them."""
    slow_paths = [config.rootpath / name for name in SLOW]
    for path in slow_paths:
        if not path.exists():
            raise pytest.UsageError(f"{path} is gone: update SLOW in tests/conftest.py")
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")
        if any(item.path.is_relative_to(path) for path in slow_paths):
            item.add_marker("slow")
