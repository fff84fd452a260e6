"""JAX on the tridiagonal rows of the grid. PyTorch has no tridiagonal solve."""

import sys
from collections.abc import Callable

from serve import Request, Run, arguments, serve


def jax_peer(device: str) -> Callable[[Request], dict[str, Run]]:
    """Time compiled functions, always on systems along the last dim."""
    import jax

    solve = jax.lax.linalg.tridiagonal_solve
    gradients = jax.grad(lambda *operands: solve(*operands).sum(), (0, 1, 2, 3))
    functions = {"tri_grad": jax.jit(gradients)}
    # On a GPU its forward solve is a call of cuSPARSE, which is timed directly.
    if device == "cpu":
        functions |= dict.fromkeys(("tri_last", "tri_interleaved"), jax.jit(solve))
    jax.devices()

    def prepare(request: Request) -> dict[str, Run]:
        function = functions.get(request.op)
        if function is None:
            return {}

        def uniform(seed: int) -> "jax.Array":
            shape = (request.batch, request.size)
            return jax.random.uniform(jax.random.key(seed), shape, request.dtype, -1, 1)

        operands = uniform(0), uniform(1) + 4, uniform(2), uniform(3)[..., None]
        return {"jax": lambda: jax.block_until_ready(function(*operands))}

    return prepare


if __name__ == "__main__":
    try:
        peer = jax_peer(arguments()[1])
    except ImportError as error:
        sys.exit(str(error))
    serve(peer)
