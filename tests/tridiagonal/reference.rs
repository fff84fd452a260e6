//! Plain scalar definitions of the results, and the way between them and tensors.

use anyhow::Result;
use batchlin::Method;
use batchlin::candle::Tridiagonal;
use candle_core::{DType, Device, Tensor};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub const METHODS: [Method; 4] = [Method::Auto, Method::Thomas, Method::Lu, Method::Qr];
pub const STABLE: [Method; 3] = [Method::Auto, Method::Lu, Method::Qr];
/// LAPACK's limit for its test ratios.
pub const LIMIT: f64 = 30.0;

/// One system, as its rows: `[lower, diag, upper, b]`.
pub type System = Vec<[Complex64; 4]>;

/// How a batch of systems becomes tensors, and is solved.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub dtype: DType,
    pub method: Method,
    pub interleaved: bool,
    pub periodic: bool,
    pub complex: bool,
}

impl Setup {
    pub const PLAIN: Self = Self {
        dtype: DType::F64,
        method: Method::Auto,
        interleaved: false,
        periodic: false,
        complex: false,
    };

    pub fn both_layouts(self) -> [Self; 2] {
        [false, true].map(|interleaved| Self { interleaved, ..self })
    }

    pub fn operands(self, systems: &[System], device: &Device) -> Result<[Tensor; 4]> {
        let parts = 1 + usize::from(self.complex);
        let dims = &[systems.len(), systems[0].len(), 2][..parts + 1];
        let operand = |at: usize| -> Result<Tensor> {
            let values = systems
                .iter()
                .flatten()
                .flat_map(|row| [row[at].re, row[at].im].into_iter().take(parts));
            let tensor =
                Tensor::from_vec(values.collect(), dims, &Device::Cpu)?.to_dtype(self.dtype)?;
            Ok(if self.interleaved { tensor.transpose(0, 1)?.force_contiguous()? } else { tensor }
                .to_device(device)?)
        };
        Ok([operand(0)?, operand(1)?, operand(2)?, operand(3)?])
    }

    pub fn matrices(self, operands: &[Tensor]) -> Tridiagonal {
        let plain = Tridiagonal::new(&operands[0], &operands[1], &operands[2]);
        let plain = plain.along(usize::from(!self.interleaved)).method(self.method);
        let wrapped = if self.periodic { plain.periodic() } else { plain };
        if self.complex { wrapped.complex() } else { wrapped }
    }

    /// The entries of a tensor, system after system.
    pub fn entries(self, tensor: &Tensor) -> Result<Vec<Complex64>> {
        let tensor = tensor.to_device(&Device::Cpu)?;
        let values = values(&if self.interleaved { tensor.transpose(0, 1)? } else { tensor })?;
        let entry = |parts: &[f64]| Complex64::new(parts[0], parts.get(1).copied().unwrap_or(0.0));
        Ok(values.chunks(1 + usize::from(self.complex)).map(entry).collect())
    }

    /// The solutions, system after system, and each system's info.
    pub fn solve(self, systems: &[System], device: &Device) -> Result<(Vec<Complex64>, Vec<u32>)> {
        let operands = self.operands(systems, device)?;
        let (x, info) = self.matrices(&operands).solve_with_info(&operands[3])?;
        Ok((self.entries(&x)?, info.to_vec1()?))
    }

    /// The unit roundoff.
    pub fn unit(self) -> f64 {
        (if self.dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }) / 2.0
    }

    /// A number as it is stored.
    pub fn rounded(self, z: Complex64) -> Complex64 {
        let round = |x: f64| if self.dtype == DType::F32 { f64::from(x as f32) } else { x };
        Complex64::new(round(z.re), if self.complex { round(z.im) } else { 0.0 })
    }

    /// LAPACK's ratio `|b - Ax| / (|A| |x| u)` in the 1-norm, for the system as it is stored.
    pub fn ratio(self, system: &System, x: &[Complex64]) -> f64 {
        let system: System = system.iter().map(|row| row.map(|z| self.rounded(z))).collect();
        let mut columns = vec![0.0; system.len()];
        let mut residuals: Vec<_> = system.iter().map(|row| row[3]).collect();
        for (row, column, entry) in entries(&system, self.periodic) {
            columns[column] += entry.norm();
            residuals[row] -= entry * x[column];
        }
        let norm = |vector: &[Complex64]| vector.iter().map(|z| z.norm()).sum::<f64>();
        norm(&residuals) / columns.into_iter().fold(0.0, f64::max) / norm(x) / self.unit()
    }
}

/// A device of either framework.
pub trait Solver {
    /// The solutions, system after system, and each system's info.
    fn solve(&self, setup: Setup, systems: &[System]) -> Result<(Vec<Complex64>, Vec<u32>)>;
    fn is_cpu(&self) -> bool;
    fn has_f64(&self) -> bool;
}

impl Solver for Device {
    fn solve(&self, setup: Setup, systems: &[System]) -> Result<(Vec<Complex64>, Vec<u32>)> {
        setup.solve(systems, self)
    }

    fn is_cpu(&self) -> bool {
        self.is_cpu()
    }

    fn has_f64(&self) -> bool {
        true
    }
}

/// The matrix as `(row, column, entry)`. Entries that coincide add.
pub fn entries(system: &System, periodic: bool) -> impl Iterator<Item = (usize, usize, Complex64)> {
    let m = system.len();
    let inside = move |row: usize, band: usize| periodic || (1..=m).contains(&(row + band));
    let bands = move |row| {
        (0..3)
            .filter(move |&band| inside(row, band))
            .map(move |band| (row, (row + m + band - 1) % m, system[row][band]))
    };
    (0..m).flat_map(bands)
}

pub fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.flatten_all()?.to_vec1()?)
}

pub fn bits(tensor: &Tensor) -> Result<Vec<u64>> {
    Ok(values(tensor)?.into_iter().map(f64::to_bits).collect())
}

/// Seeded `F64` numbers between `shift - 1` and `shift + 1`.
pub fn uniform(seed: u64, dims: &[usize], shift: f64, device: &Device) -> Result<Tensor> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let values = (0..dims.iter().product()).map(|_| shift + rng.random_range(-1.0..1.0));
    Ok(Tensor::from_vec(values.collect::<Vec<f64>>(), dims, device)?)
}

/// Operands of these shapes whose matrices are diagonally dominant.
pub fn dominant(dims: [&[usize]; 4], device: &Device) -> Result<[Tensor; 4]> {
    let operand = |at: usize| uniform(at as u64, dims[at], if at == 1 { 4.0 } else { 0.0 }, device);
    Ok([operand(0)?, operand(1)?, operand(2)?, operand(3)?])
}

/// Asserts that no entry is further off than `tolerance` times the largest expected one, or one.
#[track_caller]
pub fn assert_close(got: &[f64], expected: &[f64], tolerance: f64, what: impl std::fmt::Debug) {
    assert_eq!(got.len(), expected.len(), "{what:?}");
    let limit = tolerance * expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!((got - expected).abs() <= limit, "{what:?}: entry {at} is {got}, not {expected}");
    }
}
