from tests.faults.chaos import FAULTS, chaos_cluster, run


def test_a_short_chaos_run(apache_only, kafka, tmp_path):
    # A broker takes long to start again, and has a test of its own.
    kinds = [kind for kind in FAULTS if kind != "broker_restart"]
    with chaos_cluster(kafka, tmp_path, events=20_000, workers=3, seed=1) as (cluster, proxy):
        problems, _ = run(cluster, proxy, events=20_000, workers=3, faults=5, seed=1, kinds=kinds)
    assert not problems
    assert len(cluster.observed.stream) > 100
