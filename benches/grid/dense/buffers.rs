//! LU through the buffer API, which like MKL allocates nothing.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use batchlin::{LuProblem, cpu};
use candle_core::{Device, Tensor};

use super::verify;
use crate::case::{Case, Work, uniform};

pub fn prepare(case: &Case, device: &Device) -> Result<Work> {
    let (n, batch) = (case.size, case.batch);
    let (a, problem) = (uniform(&[batch, n, n], case.dtype, device)?, LuProblem::new(batch, n, n));
    let entries = a.flatten_all()?.to_vec1::<f32>()?;
    let workspace = vec![0.0; cpu::lu_workspace_len::<f32>(&problem)?];
    let buffers = (entries.clone(), vec![0; batch * n], vec![0; batch], workspace);
    let written = Rc::new(RefCell::new(buffers));
    let (read, inputs) = (written.clone(), vec![a.clone()]);
    let run = move || {
        let (packed, pivots, info, workspace) = &mut *written.borrow_mut();
        cpu::lu(&problem, &entries, packed, pivots, info, workspace)?;
        Ok(Vec::new())
    };
    let verify = move |_: &[Tensor]| {
        let (packed, pivots, info, _) = &*read.borrow();
        let outputs = [
            Tensor::from_slice(packed, a.shape(), a.device())?,
            Tensor::from_slice(pivots, (batch, n), a.device())?,
            Tensor::from_slice(info, batch, a.device())?,
        ];
        verify::lu(&verify::sample(std::slice::from_ref(&a), n)?, &verify::sample(&outputs, n)?)
    };
    Ok(Work { inputs, run: Box::new(run), verify: Box::new(verify), native_peers: Vec::new() })
}
