import os
from pathlib import Path

from harness import Cluster, run

HERE = Path(__file__).parent


def test_the_tour_sends_receives_and_completes_by_reflection(tmp_path):
    with Cluster(tmp_path, HERE / "queueset.yaml") as cluster:
        output = run(HERE / "tour.sh", env=os.environ | {"INORDER_ADDR": cluster.dev().address})
    assert "inorder.v1.NotificationService\n" in output
    assert '"status": "SERVING"' in output
    assert "received hello\nreceived welcome\n" in output
    assert output.count("STATUS_OK") == 2
    assert '"total": "0"' in output
    assert "Code: NotFound" in output and 'no queue or workflow "emials"' in output
