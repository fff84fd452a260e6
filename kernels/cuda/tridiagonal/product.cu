// The product of tridiagonal matrices and vectors.
//
// A thread owns one entry of the result, in memory order. The neighbours that it reads are its
// neighbours' own entries, so they come from the cache.
//
// Defines: STORED, REAL, COMPLEX and INTERLEAVED.
#include "tridiagonal/problem.cuh"

struct Arguments {
  Problem problem;
  // How many consecutive systems share each row of the result.
  u64 neighbours;
};

extern "C" __global__ void tridiagonal_product(const __grid_constant__ Arguments arguments) {
  const Problem& p = arguments.problem;
  const u64 entry = blockIdx.x * u64(blockDim.x) + threadIdx.x, line = entry / arguments.neighbours;
  if (entry >= p.rows * p.systems) return;
  const i64 outer = line / p.rows, row = line - outer * p.rows, last = p.rows - 1;
  const i64 system = entry + (outer - line) * arguments.neighbours;
  const Stored* x = p.input.system(system);
  const auto term = [&](const Operand& band, bool corner, i64 column) {
    if (corner && !p.periodic) return number(0);
    const Stored* at = band.system(system) + (corner ? band.corner : row * band.row);
    const Number value = load_number(at, band.part);
    return (p.conjugated ? conjugate(value) : value) *
           load_number(x + column * p.input.row, p.input.part);
  };
  const Number sides = term(p.lower, row == 0, row == 0 ? last : row - 1) +
                       term(p.upper, row == last, row == last ? 0 : row + 1);
  store_number(p.output.data + entry * PARTS, term(p.diag, false, row) + sides);
}
