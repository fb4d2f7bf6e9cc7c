"""What Ray starts in place of a worker. It hands its command to the fork server, and lives as long as the fork does.

It runs as a script without site packages, so that it starts in milliseconds.
"""

import json
import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    address, *command = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [b"!"], [1, 2])
            server.sendall(json.dumps([command, dict(os.environ), str(Path.cwd())]).encode() + b"\n")
            is_forked = bool(server.recv(1))
        except OSError:
            is_forked = False
        if not is_forked:
            # The server has died, so this worker starts the usual way.
            os.execv(sys.executable, [sys.executable, *command])
        server.recv(1)
