//! The interleaved solve on the caller's buffers.

use anyhow::Result;
use batchlin::Interleaved;
use candle_core::Device;

use crate::families::Family;
use crate::reference::{LIMIT, METHODS, Setup};

const GAP: f64 = -77.0;

/// The arguments of one call.
#[derive(Clone)]
struct Call {
    systems: Interleaved,
    operands: [Vec<f64>; 4],
    info: Vec<u32>,
    /// How many elements less than it asks for the workspace has.
    missing: usize,
}

impl Call {
    fn run(&mut self, device: &Device) -> Result<()> {
        let [lower, diag, upper, b] = &mut self.operands;
        #[cfg(feature = "cuda")]
        if device.is_cuda() {
            use batchlin::cuda::{cudarc, gtsv_interleaved, gtsv_interleaved_workspace_len};
            let stream = cudarc::driver::CudaContext::new(0)?.new_stream()?;
            let [lower, diag, upper, x] =
                [&*lower, diag, upper, b].map(|operand| stream.clone_htod(operand));
            let (mut x, mut info) = (x?, stream.clone_htod(&self.info)?);
            let mut workspace = stream.clone_htod(&vec![
                f64::NAN;
                gtsv_interleaved_workspace_len::<f64>(
                    &self.systems
                )? - self.missing
            ])?;
            let outcome = gtsv_interleaved(
                &stream,
                &self.systems,
                [&lower?, &diag?, &upper?],
                &mut x,
                Some(&mut info.as_view_mut()),
                &mut workspace,
            );
            (*b, self.info) = (stream.clone_dtoh(&x)?, stream.clone_dtoh(&info)?);
            return Ok(outcome?);
        }
        assert!(device.is_cpu());
        let mut workspace =
            vec![
                f64::NAN;
                batchlin::cpu::gtsv_interleaved_workspace_len::<f64>(&self.systems)? - self.missing
            ];
        Ok(batchlin::cpu::gtsv_interleaved(
            &self.systems,
            [lower, diag, upper],
            b,
            Some(&mut self.info),
            &mut workspace,
        )?)
    }
}

fn solves_in_place_and_leaves_the_gaps(device: &Device) -> Result<()> {
    for (at, (m, count, stride)) in [
        (1, 3, 3),
        (20, 37, 41),
        (700, 9, 16),
        (4500, 3, 4),
        (33, 1, 1),
        (4500, 20, 20),
        (50, 5, 6),
    ]
    .into_iter()
    .enumerate()
    {
        let setup = Setup {
            method: METHODS[at % 4],
            periodic: at % 3 == 2,
            complex: at == 6,
            ..Setup::PLAIN
        };
        let family = |at| {
            if at % 2 == 0 || setup.method == METHODS[1] {
                Family::RowDominant
            } else {
                Family::OneSwap
            }
        };
        let mut systems: Vec<_> =
            (0..count).map(|at| family(at).system(m, setup, at as u64)).collect();
        if count > 1 {
            systems[1][0][..3].fill(0.0.into());
        }
        let parts = 1 + usize::from(setup.complex);
        let mut operands = [(); 4].map(|()| vec![GAP; ((m - 1) * stride + count) * parts]);
        for (at, operand) in operands.iter_mut().enumerate() {
            for (j, i) in (0..count).flat_map(|j| (0..m).map(move |i| (j, i))) {
                let entry = systems[j][i][at];
                operand[(i * stride + j) * parts..][..parts]
                    .copy_from_slice(&[entry.re, entry.im][..parts]);
            }
        }
        let layout = Interleaved::new(m, count).batch_stride(stride).method(setup.method);
        let layout = if setup.periodic {
            layout.periodic()
        } else if setup.complex {
            layout.complex()
        } else {
            layout
        };
        let mut call = Call { systems: layout, operands, info: vec![9; count + 1], missing: 0 };
        call.run(device)?;

        assert_eq!(call.info[count], 9);
        for j in 0..stride {
            let entries = call.operands[3].chunks(parts).skip(j).step_by(stride);
            let x: Vec<_> = entries
                .map(|entry| num_complex::Complex64::new(entry[0], *entry.get(1).unwrap_or(&0.0)))
                .collect();
            match j {
                _ if j >= count => assert!(x.iter().all(|x| x.re == GAP)),
                1 => assert!(call.info[j] != 0 && x.iter().all(|x| x.is_nan())),
                _ => assert!(
                    call.info[j] == 0 && setup.ratio(&systems[j], &x) < LIMIT,
                    "system {j}, m {m}"
                ),
            }
        }
    }
    Ok(())
}

fn short_buffers_and_strides_are_refused_untouched(device: &Device) -> Result<()> {
    let systems = Interleaved::new(5000, 10).batch_stride(12);
    let good = Call {
        systems,
        operands: [1.0, 4.0, 1.0, 1.0].map(|value| vec![value; 4999 * 12 + 10]),
        info: vec![0; 10],
        missing: 0,
    };
    good.clone().run(device)?;
    let mut cases = vec![
        (
            Call { systems: systems.batch_stride(9), ..good.clone() },
            "batch_stride: expected at least the batch count, 10, got 9".to_string(),
        ),
        (
            Call { systems: systems.batch_stride(usize::MAX), ..good.clone() },
            "lower: expected at least".to_string(),
        ),
        (
            Call { info: vec![0; 9], ..good.clone() },
            "info: expected at least 10 elements, got 9".to_string(),
        ),
        (Call { missing: 1, ..good.clone() }, "workspace: expected at least".to_string()),
    ];
    for (at, name) in ["lower", "diag", "upper", "b"].into_iter().enumerate() {
        let mut call = good.clone();
        call.operands[at].pop();
        cases.push((
            call,
            format!("gtsv_interleaved: {name}: expected at least 59998 elements, got 59997"),
        ));
    }
    for (mut call, expected) in cases {
        let message = call.run(device).unwrap_err().to_string();
        assert!(message.contains(&expected), "{message}");
        assert!(call.operands[3].iter().all(|&value| value == 1.0));
    }
    Ok(())
}

on_every_device!(
    solves_in_place_and_leaves_the_gaps,
    short_buffers_and_strides_are_refused_untouched
);
