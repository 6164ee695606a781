"""Stands between a test cluster's backend and its service, to record or spoil what they say."""

import contextlib
import mmap
import os
import select
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from test.harness.cluster import Cluster

# Is given each message after the greeting, which it may change, and the shared segment.
Tap = Callable[[bytearray, mmap.mmap], None]

LONGEST_MESSAGE = 4096


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


@contextlib.contextmanager
def as_owner(cluster: Cluster) -> Iterator[None]:
    own = os.geteuid()
    os.seteuid(cluster.data.stat().st_uid)
    try:
        yield
    finally:
        os.seteuid(own)


def pass_messages(listener: socket.socket, service: socket.socket, taps: tuple[Tap, Tap]) -> None:
    with contextlib.suppress(OSError), listener.accept()[0] as backend:
        service.send(backend.recv(LONGEST_MESSAGE))
        hello, (descriptor,), _, _ = socket.recv_fds(service, LONGEST_MESSAGE, 1)
        with os.fdopen(descriptor), mmap.mmap(descriptor, 0) as segment:
            segment[:] = bytes(len(segment))
            socket.send_fds(backend, [hello], [descriptor])
            while True:
                source = select.select([backend, service], [], [])[0][0]
                if not (message := bytearray(source.recv(LONGEST_MESSAGE))):
                    return
                taps[source is service](message, segment)
                (backend if source is service else service).send(message)


@contextlib.contextmanager
def relay(cluster: Cluster, on_request: Tap, on_reply: Tap) -> Iterator[None]:
    """Takes the next connection to the running service. Its session must end within the block."""
    path = cluster.data / "pg_stat_tmp" / "gpuagg.sock"
    with new_socket() as listener, new_socket() as service, ThreadPoolExecutor(1) as pool:
        with as_owner(cluster):
            service.connect(str(path))
            real = path.rename(path.with_suffix(".real"))
            listener.bind(str(path))
        listener.listen()
        passing = pool.submit(pass_messages, listener, service, (on_request, on_reply))
        try:
            yield
        finally:
            real.rename(path)
            listener.shutdown(socket.SHUT_RDWR)
        passing.result()
