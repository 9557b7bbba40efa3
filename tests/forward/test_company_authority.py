import ssl

import trustme

from tests.faults.cluster import ClusterHarness
from tests.faults.launcher import until
from tests.forward.receivers import FORWARD_ENV, receiver


def test_a_receiver_is_trusted_once_its_authority_is_given(apache_only, kafka, redis_server, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    posted = []
    with (
        ClusterHarness(kafka, redis_server, tmp_path) as cluster,
        receiver(lambda headers, _: posted.append("webhook-id" in headers) or 200, tls) as url,
    ):
        cluster.environment |= FORWARD_ENV
        cluster.serving()
        forward = ("forward", "--webhook", url, "--alertmanager", url)
        doubting = cluster.start(*forward)
        doubting.wait_for("CERTIFICATE_VERIFY_FAILED")
        doubting.kill()
        assert not posted

        cluster.environment["WAGONWATCH_FORWARD_CA_FILE"] = str(tmp_path / "ca.pem")
        cluster.start(*forward)
        until(lambda: set(posted) == {True, False}, "posts to the webhook and to Alertmanager", 30)
        assert "WAGONWATCH_FORWARD_CA_FILE" in doubting.output
