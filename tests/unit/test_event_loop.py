"""How a signal ends a command."""

import subprocess
import sys

SERVICE = """
import os, signal, trio
from cafleet.system import event_loop
async def serve():
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        await trio.sleep_forever()
    finally:
        raise ConnectionError("cut off")
event_loop.run(serve, service=True)
"""


def test_a_service_that_is_told_to_stop_exits_cleanly_and_logs_what_broke_meanwhile(tmp_path):
    done = subprocess.run([sys.executable, "-c", SERVICE], env={"HOME": str(tmp_path)})
    assert done.returncode == 0
    assert "cut off" in (tmp_path / ".local/state/cafleet/cafleet.log").read_text()
