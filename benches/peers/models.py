"""The models of benches/steps in PyTorch, or in JAX under jit.

Usage: models.py torch|jax cpu|cuda MODEL...

It reads each model's inputs from MODEL.npz, and trains those whose names start with
`w`. It prints MODEL=microseconds, and saves the loss and gradients to MODEL.PEER.npz.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from serve import arguments, median_us

Array = Any
Inputs = dict[str, Array]
State = tuple[Array, Array, Array]
Step = Callable[[], Inputs]


class Library(NamedTuple):
    """What the two peers spell differently."""

    xp: Any
    eye: Callable[[int], Array]
    solve: Callable[[Array, Array], Array]
    cholesky: Callable[[Array], Array]
    cholesky_solve: Callable[[Array, Array], Array]
    unit_lower_solve: Callable[[Array, Array], Array]
    scan: Callable[[Callable[[State, Array], State], State, Array], State]


def loss(name: str, x: Inputs, lib: Library, by_cholesky: bool) -> Array:
    """Return a model's loss, with its densities by Cholesky or else by LU."""
    xp, w, y = lib.xp, x["w"], x["y"]

    def density(a: Array, r: Array) -> tuple[Callable[[Array], Array], Array]:
        factor = lib.cholesky(a) if by_cholesky else a

        def solve(b: Array) -> Array:
            return (lib.cholesky_solve if by_cholesky else lib.solve)(factor, b)

        if by_cholesky:
            logdet = 2 * xp.log(xp.linalg.diagonal(factor)).sum(-1)
        else:
            logdet = xp.linalg.slogdet(a)[1]
        return solve, (r.mT @ solve(r))[..., 0, 0] + logdet

    if name == "gaussian":
        return density(w @ w.mT + lib.eye(8), y)[1].mean()
    if name == "regression":
        fit = lib.solve(w.mT @ w + lib.eye(8), w.mT @ y)
        return ((w @ fit - y) ** 2).sum(1).mean()
    if name == "delta":
        return (lib.unit_lower_solve(w @ w.mT, y) ** 2).mean()
    if name == "heat":
        from jax.lax.linalg import tridiagonal_solve

        for count in range(20):
            k, b = (w, y) if count % 2 else (w.mT, y.mT)
            lower, upper = (-k).at[..., 0].set(0), (-k).at[..., -1].set(0)
            b = tridiagonal_solve(lower, 1 + 2 * k, upper, b[..., None])[..., 0]
            y = b if count % 2 else b.mT
        return (y**2).mean()
    f, h, q, r = x["f"], x["h"], w @ w.mT, x["wr"] @ x["wr"].mT + lib.eye(3)

    def step(state: State, seen: Array) -> State:
        mean, p = f @ state[0], f @ state[1] @ f.mT + q
        hp, innovation = h @ p, seen - h @ mean
        solve, nll = density(hp @ h.mT + r, innovation)
        gain = solve(hp).mT
        return mean + gain @ innovation, p - gain @ hp, state[2] + nll

    start = 0 * f[..., :1], 0 * f + lib.eye(6), 0 * f[..., 0, 0]
    return lib.scan(step, start, y)[2].mean()


def torch_step(name: str, inputs: Inputs, device: str, by_cholesky: bool) -> Step:
    """Use the `_ex` functions, which skip PyTorch's wait for `info`."""
    import functools

    import torch

    la = torch.linalg
    lib = Library(
        torch,
        functools.cache(lambda n: torch.eye(n, device=device)),
        lambda a, b: la.solve_ex(a, b)[0],
        lambda a: la.cholesky_ex(a)[0],
        lambda c, b: torch.cholesky_solve(b, c),
        lambda a, b: la.solve_triangular(a, b, upper=False, unitriangular=True),
        lambda step, state, seen: functools.reduce(step, seen, state),
    )
    x = {key: torch.from_numpy(value).to(device) for key, value in inputs.items()}
    trained = {key: x[key].requires_grad_() for key in x if key[0] == "w"}

    def run() -> Inputs:
        value = loss(name, x, lib, by_cholesky)
        gradients = torch.autograd.grad(value, list(trained.values()))
        if device == "cuda":
            torch.cuda.synchronize()
        return dict(zip(trained, gradients, strict=True), loss=value.detach())

    return run


def jax_step(name: str, inputs: Inputs, _: str, by_cholesky: bool) -> Step:
    """Compile the whole step, in full single precision."""
    import jax

    jax.config.update("jax_enable_x64", False)
    jax.config.update("jax_default_matmul_precision", "highest")
    jnp, la = jax.numpy, jax.scipy.linalg
    lib = Library(
        jnp,
        jnp.eye,
        jnp.linalg.solve,
        jnp.linalg.cholesky,
        lambda c, b: la.cho_solve((c, True), b),
        lambda a, b: la.solve_triangular(a, b, lower=True, unit_diagonal=True),
        lambda step, *rest: jax.lax.scan(lambda *x: (step(*x), None), *rest)[0],
    )
    x = {key: jnp.asarray(value) for key, value in inputs.items()}
    trained = {key: x[key] for key in x if key[0] == "w"}
    step = jax.jit(jax.value_and_grad(lambda w, x: loss(name, x | w, lib, by_cholesky)))

    def run() -> Inputs:
        value, gradients = jax.block_until_ready(step(trained, x))
        return dict(gradients, loss=value)

    return run


def main() -> None:
    """Time each model in each of the ways that it can be written."""
    import numpy as np

    peer, device = arguments()
    # PyTorch has no tridiagonal solver.
    for name in (name for name in sys.argv[3:] if (name, peer) != ("heat", "torch")):
        inputs = dict(np.load(f"{name}.npz"))
        prepare = torch_step if peer == "torch" else jax_step
        ways = [False, True] if name in ("gaussian", "kalman") else [False]
        steps = [prepare(name, inputs, device, way) for way in ways]
        print(f"{name}={min(median_us(step) for step in steps)}", flush=True)
        results = {k: v.cpu() if peer == "torch" else v for k, v in steps[0]().items()}
        np.savez(f"{name}.{peer}.npz", **results)


if __name__ == "__main__":
    main()
