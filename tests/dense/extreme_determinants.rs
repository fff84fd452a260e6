//! Matrices whose determinant or inverse leaves the range of f32, while their cofactors do not.

use crate::reference::Matrix;

/// A name, a matrix and its cofactors.
pub fn cases() -> Vec<(&'static str, Matrix, Vec<f64>)> {
    let rows = |rows: [[f64; 2]; 2]| Matrix::from_fn(2, 2, |i, j| rows[i][j]);
    let mut cases = vec![
        ("steep", rows([[1e-15, 1e10], [0., 1e-15]]), vec![1e-15, 0., -1e10, 1e-15]),
        ("large", rows([[1e30, 2e30], [3e30, 4e30]]), vec![4e30, -3e30, -2e30, 1e30]),
        ("small", rows([[1e-30, 2e-30], [3e-30, 4e-30]]), vec![4e-30, -3e-30, -2e-30, 1e-30]),
    ];
    for n in [5, 40, 150] {
        // The cofactor at (i, j), for j ≤ i, is a power of the diagonal with an alternating sign.
        let a = Matrix::from_fn(n, n, |i, j| if i == j { 0.1 } else { f64::from(j == i + 1) });
        let cofactor = |i: usize, j: usize| match i.checked_sub(j) {
            Some(far) => (-1f64).powi(far as i32) * 0.1f64.powi((n - 1 - far) as i32),
            None => 0.0,
        };
        cases.push(("bidiagonal", a, Matrix::from_fn(n, n, cofactor).data));
    }
    // 2^128 overflows, and 2^127 does not.
    let doubled = Matrix::from_fn(128, 128, |i, j| if (i + 1) % 128 == j { 2.0 } else { 0.0 });
    cases.push(("shift", doubled.clone(), doubled.map(|_, _, x| -x * 2f64.powi(126)).data));
    cases
}

/// Each entry is right relative to itself, unless it is below the normal numbers.
#[track_caller]
pub fn assert_cofactors(name: &str, got: &[f64], expected: &[f64]) {
    assert_eq!(got.len(), expected.len());
    for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
        let bound = 1e-5 * expected.abs() + f64::from(f32::MIN_POSITIVE);
        assert!((got - expected).abs() <= bound, "{name}: entry {at} is {got}, not {expected}");
    }
}

/// Every outer product of two pairs of the digits 1 to 9.
pub fn rank_one() -> Vec<Matrix> {
    let digit = |number: usize, place: usize| (1 + number / 9usize.pow(place as u32) % 9) as f64;
    (0..6561).map(|k| Matrix::from_fn(2, 2, |i, j| digit(k, i) * digit(k, 2 + j))).collect()
}
