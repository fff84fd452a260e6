// The rows that one thread holds in registers, and the equations that stand for a run of rows.
#pragma once
#include "tridiagonal/problem.cuh"
#include "tridiagonal/sides.cuh"

static_assert(!GRADIENT || SIDES == 1, "each system needs findings of its own");
static_assert(ROWS >= 4, "a chunk that lends a row to the last one must keep an inner row");

// What the elimination has found out about a run of rows. Merging two runs joins their findings.
enum Finding : u32 {
  SINGULAR = 1,
  NOT_FINITE = 2,
  // The right side is not all zero. Tracked for gradients only.
  REACHED = 4,
  // The run needs a careful elimination.
  UNSAFE = 8,
  // The run takes no part in this pass.
  ABSENT = 16,
};

// `at[0] x0 + at[1] x1 + ... = rhs`, over whichever unknowns the context names.
template <int UNKNOWNS>
struct Equation {
  Number at[UNKNOWNS];
  Sides rhs;
};

// The unknowns on both sides of the two ends of the rows i..=j: x[i-1], x[i], x[j] and x[j+1].
struct Ends {
  Sides before, first, last, after;
};

// What remains of a run of rows once its inner unknowns are eliminated: two equations in its
// `Ends`.
struct Segment {
  Equation<4> top, bottom;
};

// Which rows a chunk covers. Each has at least two, so the last may borrow one from the one before.
struct Span {
  u64 start;
  int count;
  // Whether it has the first row of its system, and the last.
  bool opens, closes;

  DEVICE Span(u64 rows, u32 chunk, u32 chunks) : opens(chunk == 0), closes(chunk + 1 == chunks) {
    const int left = (u32(rows) - 1) % ROWS + 1, borrowed = left == 1 && chunks > 1;
    start = u64(chunk) * ROWS - (closes ? borrowed : 0);
    count = closes ? left + borrowed : ROWS - (chunk + 2 == chunks ? borrowed : 0);
  }
};

struct Chunk {
  Number lower[ROWS], diag[ROWS], upper[ROWS], rhs[SIDES][ROWS];
  int count;

  // Without `fast` it takes the way that always works, which is less to compile.
  DEVICE void load(const Problem& p, const Family& family, Span span, bool fast) {
    const u64 system = family.first;
    count = span.count;
    const bool opens = span.opens, closes = span.closes, full = fast && count == ROWS;
    const Stored *lowers = p.lower.system(system), *uppers = p.upper.system(system);
    load_rows(p.lower, lowers + span.start * p.lower.row, opens, count,
              full && (!opens || p.lower.has_corner_slot), lower);
    load_rows(p.diag, p.diag.system(system) + span.start * p.diag.row, 0, count, full, diag);
    load_rows(p.upper, uppers + span.start * p.upper.row, 0, count - closes,
              full && (!closes || p.upper.has_corner_slot), upper);
#pragma unroll
    for (int k = 0; k < SIDES; k++)
      load_rows(p.input, p.input.system(family.system(k)) + span.start * p.input.row, 0, count,
                full, rhs[k]);
    if (opens) lower[0] = load_corner(p, p.lower, lowers);
    if (closes) {
      const Number corner = load_corner(p, p.upper, uppers);
      upper[ROWS - 1] = corner;
      if (!full) {
#pragma unroll
        for (int i = 0; i < ROWS - 1; i++) upper[i] = i == count - 1 ? corner : upper[i];
      }
    }
    if (COMPLEX && p.conjugated) {
#pragma unroll
      for (int i = 0; i < ROWS; i++) {
        lower[i] = conjugate(lower[i]);
        diag[i] = conjugate(diag[i]);
        upper[i] = conjugate(upper[i]);
      }
    }
    if (count == 1) {
      // A system of one row gets a second that says 1 x = 0.
      diag[0] = diag[0] + (lower[0] + upper[0]);
      lower[0] = upper[0] = number(0);
      diag[1] = number(1);
    }
  }

  DEVICE Sides side(int row) const {
    return each_side([&](int k) { return rhs[k][row]; });
  }

  DEVICE u32 findings() const {
    bool reached = false;
#pragma unroll
    for (int i = 0; i < ROWS; i++) reached |= GRADIENT && !is_zero(rhs[0][i]);
    return reached ? REACHED : 0;
  }
};
