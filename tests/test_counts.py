from wagonwatch.core.counts import counted


def test_only_one_is_singular():
    found = [counted(count, "dead letter") for count in (0, 1, 1200)]
    assert found == ["0 dead letters", "1 dead letter", "1,200 dead letters"]
