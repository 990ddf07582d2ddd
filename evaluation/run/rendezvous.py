"""Join the other processes through torch.distributed, and notice promptly when a host falls silent."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import torch
import torch.distributed as dist

from evaluation.errors import FairWhyError, NetworkError, first_line
from evaluation.run.distributed import COLLECTIVE_TIMEOUT
from evaluation.run.launcher import Order


@contextmanager
def joined(order: Order, fail: Callable[[FairWhyError], None]) -> Iterator[None]:
    launcher, size = order.launcher, len(order.launcher.seats)
    if size == 1:
        os.environ.pop("WORLD_SIZE", None)
        yield
        return
    host, local = launcher.seats[order.number]
    os.environ.update(
        RANK=str(order.number),
        WORLD_SIZE=str(size),
        LOCAL_RANK=str(local),
        LOCAL_WORLD_SIZE=str(host.processes),
        MASTER_ADDR=launcher.address or "127.0.0.1",
    )
    threads = os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // host.processes)))
    torch.set_num_threads(int(threads))
    store: dist.Store
    if len(launcher.hosts) == 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        store = dist.FileStore(str(order.folder / "rendezvous"), size)
    else:
        if host.interface:
            os.environ["GLOO_SOCKET_IFNAME"] = host.interface
        store = _meet(order, size)
        _watch_peers(order, store.clone(), fail)  # type: ignore[attr-defined]
    # Only small Python objects are gathered, so gloo serves GPUs as well.
    dist.init_process_group("gloo", store=store, rank=order.number, world_size=size, timeout=COLLECTIVE_TIMEOUT)
    yield
    dist.barrier()


def _meet(order: Order, size: int) -> dist.Store:
    launcher, first = order.launcher, order.number == 0
    assert launcher.address
    try:
        # Left to itself the store would listen on every interface.
        listener = socket.create_server((launcher.address, launcher.port)).detach() if first else None
        timeout = timedelta(seconds=launcher.start_timeout)
        return dist.TCPStore(launcher.address, launcher.port, size, first, timeout, master_listen_fd=listener)
    except (OSError, RuntimeError) as error:
        raise NetworkError(
            f"The hosts did not meet at {launcher.address}:{launcher.port} ({first_line(error)}); "
            "check the launcher file and the firewall."
        ) from error


def _watch_peers(order: Order, store: dist.Store, fail: Callable[[FairWhyError], None]) -> None:
    """The first process watches every other's counter, and they watch its."""
    seats, timeout = order.launcher.seats, order.launcher.timeout
    heard = dict.fromkeys(range(1, len(seats)) if order.number == 0 else [0], time.monotonic())

    def beat() -> None:
        counts: dict[int, int] = {}
        with suppress(RuntimeError):  # a broken store is silence too
            while True:
                store.add(f"beat/{order.number}", 1)
                for peer in heard:
                    if (count := store.add(f"beat/{peer}", 0)) != counts.get(peer):
                        counts[peer], heard[peer] = count, time.monotonic()
                time.sleep(min(1, timeout / 5))

    def listen() -> None:  # a thread of its own, because a call to the store can block for minutes
        while time.monotonic() - min(heard.values()) < timeout:
            time.sleep(0.2)
        lost = max(order.number, min(heard, key=heard.__getitem__))
        fail(
            NetworkError(
                f"The host {seats[lost][0].name} was out of contact for {timeout:g} seconds; "
                "check it and the network, then run again to resume."
            )
        )

    for target in (beat, listen):
        threading.Thread(target=target, daemon=True).start()
