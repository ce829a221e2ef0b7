"""On PYTHONPATH, this stops and records a Python socket's use of any address but 127.0.0.1."""

import os
import sys


def _check(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        address = arguments[1]
        if isinstance(address, tuple) and address[0] != "127.0.0.1":
            # Importing urllib3 tries this to learn whether IPv6 works, and bears a refusal.
            if (event, address) != ("socket.bind", ("::1", 0)):
                with open(os.environ["STRAY_ADDRESSES"], "a") as record:
                    print(event, address, sys.argv[0], file=record)
            raise PermissionError(f"{address} is not 127.0.0.1")


sys.addaudithook(_check)
