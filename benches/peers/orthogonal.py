"""PyTorch and JAX on the rows for QR, least squares, eigendecompositions and SVDs."""

import sys
import time
from collections.abc import Callable

from serve import Part, Request, Run, arguments, serve

# Gives the call on this many items, if the peer has the operation.
Peer = Callable[[Request, str, int], Run | None]


def torch_peer(device: str) -> Peer:
    """Use `gels` for least squares, which does not look at the rank."""
    import torch

    la = torch.linalg
    torch.zeros(1, device=device)

    def call(request: Request, op: str, count: int) -> Run | None:
        n, dtype = request.size, getattr(torch, request.dtype)
        rows = 4 * n if op == "lstsq" else n
        a, b = (
            torch.empty(count, rows, cols, dtype=dtype, device=device).uniform_(-1, 1)
            for cols in (n, 1)
        )
        run = {
            "qr": lambda: la.qr(a),
            "eigh": lambda: la.eigh(a),
            "svd": lambda: la.svd(a),
            "lstsq": lambda: la.lstsq(a, b, driver="gels"),
        }.get(op)
        if run is None or device == "cpu":
            return run
        return lambda: (run(), torch.cuda.synchronize())

    return call


def jax_peer(_: str) -> Peer:
    """Time compiled functions."""
    import jax

    jax.devices()

    def call(request: Request, op: str, count: int) -> Run | None:
        if op not in ("qr", "eigh", "svd"):
            return None
        shape = (count, request.size, request.size)
        a = jax.random.uniform(jax.random.key(0), shape, request.dtype, -1, 1)
        function = jax.jit(getattr(jax.lax.linalg, op))
        return lambda: jax.block_until_ready(function(a))

    return call


def prepare(name: str, peer: Peer, request: Request) -> dict[str, Part]:
    """Take eight times as many items until a call lasts 20 ms, or the peer fails."""
    parts: dict[str, Part] = {}
    count = min(request.batch, max(2, request.batch // 512))
    while run := peer(request, request.op.removeprefix("one_"), count):
        try:
            run()
        except RuntimeError:
            break
        start = time.perf_counter()
        run()
        parts[name] = Part(run, count / request.batch)
        if count == request.batch or time.perf_counter() - start > 0.02:
            break
        count = request.batch if 9 * count > request.batch else 8 * count
    return parts


if __name__ == "__main__":
    name, device = arguments()
    try:
        peer = {"torch": torch_peer, "jax": jax_peer}[name](device)
    except ImportError as error:
        sys.exit(str(error))
    serve(lambda request: prepare(name, peer, request))
