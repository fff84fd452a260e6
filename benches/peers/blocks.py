"""JAX on the block-tridiagonal rows of the grid: a scan over dense solves, without pivoting across blocks."""

import sys
from collections.abc import Callable

from serve import Request, Run, arguments, serve

BLOCKS = 128


def jax_peer() -> Callable[[Request], dict[str, Run]]:
    """Time the compiled gradient, with the blocks along the first dim, as `scan` wants them."""
    import jax
    import jax.numpy as jnp

    Arrays = tuple[jax.Array, ...]

    def eliminate(above: jax.Array, row: Arrays) -> tuple[jax.Array, jax.Array]:
        lower, diag, upper, b = row
        known = lower @ above
        sides = jnp.concatenate([upper, b - known[..., -1:]], -1)
        solved = jnp.linalg.solve(diag - known[..., :-1], sides)
        return solved, solved

    def substitute(below: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        x = row[..., -1:] - row[..., :-1] @ below
        return x, x

    def loss(operands: Arrays) -> jax.Array:
        upper, b = (jnp.zeros_like(operand[0]) for operand in operands[2:])
        rows = jax.lax.scan(eliminate, jnp.concatenate([upper, b], -1), operands)[1]
        return jax.lax.scan(substitute, b, rows, reverse=True)[1].sum()

    gradients = jax.jit(jax.grad(loss))
    jax.devices()

    def prepare(request: Request) -> dict[str, Run]:
        if request.op != "blocks_grad":
            return {}
        p = request.size

        def uniform(seed: int, cols: int) -> jax.Array:
            shape = (BLOCKS, request.batch, p, cols)
            return jax.random.uniform(jax.random.key(seed), shape, request.dtype, -1, 1)

        diag = uniform(1, p) + 3 * p * jnp.eye(p, dtype=request.dtype)
        operands = uniform(0, p), diag, uniform(2, p), uniform(3, 1)
        return {"jax": lambda: jax.block_until_ready(gradients(operands))}

    return prepare


if __name__ == "__main__":
    arguments()
    try:
        peer = jax_peer()
    except ImportError as error:
        sys.exit(str(error))
    serve(peer)
