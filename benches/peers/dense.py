"""PyTorch and JAX on the dense rows of the grid."""

import sys
from collections.abc import Callable

from serve import Request, Run, arguments, serve


def torch_peer(device: str) -> Callable[[Request], dict[str, Run]]:
    """Use the `_ex` functions, which skip PyTorch's wait for `info`."""
    import torch

    la = torch.linalg
    torch.zeros(1, device=device)

    def prepare(request: Request) -> dict[str, Run]:
        op = request.op.removeprefix("small_").removeprefix("one_")

        def uniform(cols: int, rows: int = request.size) -> "torch.Tensor":
            shape = (request.batch, rows, cols)
            dtype = getattr(torch, request.dtype)
            x = torch.empty(shape, dtype=dtype, device=device).uniform_(-1, 1)
            return x.requires_grad_(op.endswith("_grad"))

        rows = request.size * (4 if op == "tall_lu" else 1)
        cols = request.size * (4 if op == "wide_lu" else 1)
        a, b = uniform(cols, rows), uniform(cols if op == "bmm" else 1)
        if op.startswith("cholesky"):
            a = a + a.mT + 2 * rows * torch.eye(rows, device=device)
        ones = torch.ones_like(a if op == "lu_grad" else b)
        run = {
            "lu": lambda: la.lu_factor_ex(a),
            "solve": lambda: la.solve_ex(a, b),
            "bmm": lambda: a @ b,
            "matvec": lambda: a @ b,
            "cholesky": lambda: la.cholesky_ex(a),
            "cholesky_solve": lambda: torch.cholesky_solve(b, la.cholesky_ex(a)[0]),
            "inv": lambda: la.inv_ex(a),
            "slogdet": lambda: la.slogdet(a),
            "solve_grad": lambda: torch.autograd.grad(
                la.solve_ex(a, b)[0], (a, b), ones
            ),
            "lu_grad": lambda: torch.autograd.grad(la.lu_factor_ex(a)[0], a, ones),
        }.get(op.removeprefix("tall_").removeprefix("wide_"))
        if run is None:
            return {}
        if device == "cpu":
            return {"torch": run}
        return {"torch": lambda: (run(), torch.cuda.synchronize())}

    return prepare


def jax_peer(_: str) -> Callable[[Request], dict[str, Run]]:
    """Time compiled functions."""
    import jax

    la = jax.lax.linalg
    jax.devices()

    def prepare(request: Request) -> dict[str, Run]:
        n = request.size
        if request.op not in ("lu", "solve", "permutation", "cholesky"):
            return {}

        def uniform(cols: int) -> "jax.Array":
            shape = (request.batch, n, cols)
            return jax.random.uniform(jax.random.key(cols), shape, request.dtype, -1, 1)

        lu = jax.jit(lambda a: la.lu(a)[:2])
        function, inputs = lu, [uniform(n)]
        if request.op == "solve":
            function, inputs = jax.jit(jax.numpy.linalg.solve), [*inputs, uniform(1)]
        elif request.op == "cholesky":
            positive = inputs[0] + 2 * n * jax.numpy.eye(n, dtype=request.dtype)
            function, inputs = jax.jit(la.cholesky), [positive]
        elif request.op == "permutation":
            function = jax.jit(lambda pivots: la.lu_pivots_to_permutation(pivots, n))
            inputs = [lu(*inputs)[1]]
        return {"jax": lambda: jax.block_until_ready(function(*inputs))}

    return prepare


if __name__ == "__main__":
    name, device = arguments()
    try:
        peer = {"torch": torch_peer, "jax": jax_peer}[name](device)
    except ImportError as error:
        sys.exit(str(error))
    serve(peer)
