// Determinants and their derivatives, by the recurrence of minors that the CPU backend derives.
//
// A thread owns a system. The recurrence is backward stable only in sequence, so no system is
// split.
//
// Defines: STORED, REAL, COMPLEX (0), INTERLEAVED, and ORDER: 0 for the determinant, 1 for the
// gradient of its logarithm, and 2 for the derivative of that in the direction that the extra input
// holds.
#include "tridiagonal/problem.cuh"

constexpr int VALUES = ORDER == 2 ? 2 : 1;
// The rows that a thread loads at once, so that it uses whole sectors along the last dim.
constexpr int BATCH = 8;
constexpr double STEP = 0x1p256;
// The exponent of zero, below all others.
constexpr i64 LOWEST = -(1LL << 60);

// A number that cannot overflow: `values[0] * STEP^steps`, and with ORDER 2 its derivative.
struct Wide {
  double values[VALUES];
  i64 steps;
};

DEVICE Wide normalized(Wide w) {
#pragma unroll 1
  for (;;) {
    const double size = fabs(w.values[0]) + (VALUES == 2 ? fabs(w.values[VALUES - 1]) : 0);
    if (size >= 1 / STEP && size <= STEP) return w;
    if (!isfinite(size)) return w.steps = 0, w;
    if (size == 0) return {{}, LOWEST};
    for (double& value : w.values) value *= size > STEP ? 1 / STEP : STEP;
    w.steps += size > STEP ? 1 : -1;
  }
}

DEVICE Wide operator*(Wide a, Wide b) {
  Wide product{{rounded_product(a.values[0], b.values[0])}, a.steps + b.steps};
  if (VALUES == 2)
    product.values[VALUES - 1] =
        a.values[VALUES - 1] * b.values[0] + a.values[0] * b.values[VALUES - 1];
  return normalized(product);
}

DEVICE Wide operator-(Wide a, Wide b) {
  Wide difference{{}, max(a.steps, b.steps)};
  const auto weight = [&](i64 own) {
    const i64 behind = difference.steps - own;
    return behind == 0 ? 1 : behind == 1 ? 1 / STEP : behind == 2 ? 1 / STEP / STEP : 0;
  };
  for (int k = 0; k < VALUES; k++)
    difference.values[k] = a.values[k] * weight(a.steps) - b.values[k] * weight(b.steps);
  return normalized(difference);
}

// a / b, or with ORDER 2 its derivative.
DEVICE double ratio(Wide a, Wide b) {
  double value = a.values[0] / b.values[0];
  if (VALUES == 2) value = (a.values[VALUES - 1] - value * b.values[VALUES - 1]) / b.values[0];
  const i64 steps = max(-8LL, min(a.steps - b.steps, 8LL));
  return steps == 0 ? value : ldexp(value, 256 * int(steps));
}

struct Arguments {
  Problem problem;
  // The leading minors, row after row, for ORDER above 0.
  Wide* leads;
};

extern "C" __global__ void tridiagonal_determinant(const __grid_constant__ Arguments arguments) {
  const Problem& p = arguments.problem;
  const i64 system = blockIdx.x * i64(blockDim.x) + threadIdx.x;
  if (system >= p.systems) return;
  const Operand* operands[3] = {&p.lower, &p.diag, &p.upper};
  const Stored* bands[3] = {p.lower.system(system), p.diag.system(system), p.upper.system(system)};
  const i64 output = p.output.batch.offset(system);
  const auto stacked = [&](int band, i64 row) {
    return band * p.rows * p.systems + output + row * p.output.row;
  };
  bool reached = ORDER != 2;
  const auto widened = [&](int band, i64 row, Real value) {
    Wide w{{value}, 0};
    if (ORDER == 2) reached |= (w.values[VALUES - 1] = Real(p.extra[stacked(band, row)])) != 0;
    return normalized(w);
  };
  const auto entry = [&](int band, i64 row) {
    return widened(band, row, Real(bands[band][row * operands[band]->row]));
  };
  const auto kept = [&](i64 row) -> Wide& { return arguments.leads[row * p.systems + system]; };

  const Wide one{{1}, 0}, zero{{}, LOWEST};
  Wide before = zero, lead = one;
  Wide upper_above = zero;
  for (i64 start = 0; start < p.rows; start += BATCH) {
    const int count = min(p.rows - start, i64(BATCH));
    Real rows[3][BATCH];
#pragma unroll
    for (int band = 0; band < 3; band++) {
      const Operand& from = *operands[band];
      const int begin = band == 0 && start == 0,
                end = count - (band == 2 && start + count == p.rows);
      const bool whole = count == BATCH && (end - begin == BATCH || from.has_corner_slot);
      load_rows(from, bands[band] + start * from.row, begin, end, whole, rows[band]);
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      const i64 row = start + i;
      if (i >= count) break;
      if (ORDER > 0) kept(row) = lead;
      Wide next = widened(1, row, rows[1][i]) * lead;
      if (row > 0) next = next - widened(0, row, rows[0][i]) * upper_above * before;
      if (row + 1 < p.rows) upper_above = widened(2, row, rows[2][i]);
      before = lead;
      lead = next;
    }
  }
  double& value = lead.values[0];
  if (!isfinite(value)) value = not_a_number<double>();
  if (ORDER == 0) {
    p.output.data[system] = Stored(Real(log(fabs(value)) + lead.steps * log(STEP)));
    p.more_outputs[0][system] = Stored(Real(value > 0 ? 1 : value < 0 ? -1 : fabs(value)));
    return;
  }

  // Along a direction of zero nothing changes, even in a singular system.
  const auto store = [&](int band, i64 row, double slope) {
    p.output.data[stacked(band, row)] = Stored(Real(reached ? slope : 0));
  };
  store(0, 0, 0);
  store(2, p.rows - 1, 0);
  Wide trail = one, coupled = zero;
  for (i64 row = p.rows - 1;; row--) {
    store(1, row, ratio(kept(row) * trail, lead));
    if (row == 0) return;
    const Wide lower = entry(0, row), upper = entry(2, row - 1), outside = kept(row - 1) * trail;
    store(0, row, -ratio(outside * upper, lead));
    store(2, row - 1, -ratio(outside * lower, lead));
    const Wide longer = entry(1, row) * trail - coupled;
    coupled = lower * upper * trail;
    trail = longer;
  }
}
