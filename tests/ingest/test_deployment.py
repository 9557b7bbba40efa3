"""The bridge's place in Compose and Kubernetes."""

import json
import shutil

import kubernetes_validate
import yaml

from tests.deploy.tools import ROOT, output_of
from wagonwatch.cli import main
from wagonwatch.ingest.config_file import read_sources

SOURCES = ROOT / "deploy" / "ingest" / "sources.toml"


def port_of(arguments):
    """The command must take these arguments, with the sources that are mounted there."""
    name, mounted, *options = arguments
    assert mounted == "/etc/wagonwatch/sources.toml"
    assert read_sources(SOURCES)
    return main.commands[name].make_context(name, [str(SOURCES), *options]).params["port"]


def test_compose_has_it_under_a_profile():
    services = json.loads(
        output_of("docker-compose", "--profile", "ingest", "config", "--format", "json", cwd=ROOT)
    )
    bridge = services["services"]["ingest"]
    (port,) = bridge["ports"]
    assert (port["host_ip"], port["target"]) == ("127.0.0.1", port_of(bridge["command"]))
    assert str(SOURCES.parent) in [volume["source"] for volume in bridge["volumes"]]


def test_kubernetes_has_it_as_a_component_that_is_confined_like_the_rest(tmp_path):
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy") / "kubernetes"
    file = folder / "kustomization.yaml"
    file.write_text(file.read_text().replace("# components:", "components:"))
    built = yaml.safe_load_all(output_of("kubectl", "kustomize", folder))
    own = {item["kind"]: item for item in built if item["metadata"]["name"] == "wagonwatch-ingest"}
    for item in own.values():
        kubernetes_validate.validate(item, "1.34", strict=True)
    (container,) = own["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert port_of(container["args"]) == container["ports"][0]["containerPort"]
