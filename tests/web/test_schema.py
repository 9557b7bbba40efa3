"""Schemathesis, on a live fleet."""

import os
import subprocess
import sys

# Real ids for most cases, or nearly every request would end at "no such wagon".
CONFIG = """
[dictionaries.wagons]
values = [{wagon}]
[parameters]
"query.id" = {{ dictionary = "wagons", probability = 0.7 }}
"path.wagon_id" = {{ dictionary = "wagons", probability = 0.7 }}
"body.wagon_id" = {{ dictionary = "wagons", probability = 0.7 }}
"query.fresh" = false
"""


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(dashboard, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(
        CONFIG.format(wagon=f'"{dashboard.take_alert()["wagon_id"]}"')
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    command += [f"{dashboard.api.base_url}/openapi.json", "--checks", checks, "--phases", "coverage,fuzzing"]
    # The event stream never ends.
    command += ["--exclude-path", "/api/events", "--generation-deterministic", "--request-timeout", "60"]
    command += ["--max-examples", os.environ.get("WAGONWATCH_TEST_EXAMPLES", "10")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
