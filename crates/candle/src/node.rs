//! Puts a finished result into Candle's graph.
//!
//! A kernel may read other tensors than those that its gradients go to, and have several outputs. So
//! it runs first, and a custom op on the parents hands its result on.

use std::sync::{Mutex, PoisonError};

use batchlin_core::filled;
use candle_core::{CustomOp1, CustomOp2, CustomOp3, Tensor};

use crate::algebra::Term;
use crate::device::{Fresh, View, forward_on_every_device};
use crate::fault::Result;

/// Tells apart the backward passes that are in progress, on several threads or one inside another.
/// Candle gives them no name, but each lends its nodes their gradients from one variable in its frame.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Pass(usize);

/// From a node's result and its gradient to what Candle adds to the gradient of each parent.
pub(crate) type Step = Box<dyn Fn(Pass, &Term, &Term) -> Result<Vec<Option<Term>>> + Send + Sync>;

struct Node {
    op: &'static str,
    result: Mutex<Option<Fresh>>,
    step: Step,
}

pub(crate) fn with_step(
    op: &'static str,
    result: Fresh,
    parents: &[&Term],
    step: Step,
) -> Result<Term> {
    let node = Node { op, result: Mutex::new(Some(result)), step };
    Ok(Term(match parents {
        [only] => only.0.apply_op1(node),
        [first, second] => first.0.apply_op2(&second.0, node),
        [first, second, third] => first.0.apply_op3(&second.0, &third.0, node),
        _ => unreachable!("a node has one to three parents"),
    }?))
}

impl Node {
    fn forward(&self, _: &[View]) -> Result<Fresh> {
        Ok(filled(self.result.lock().unwrap_or_else(PoisonError::into_inner).take()))
    }

    fn gradients<const N: usize>(
        &self,
        result: &Tensor,
        grad: &Tensor,
    ) -> Result<[Option<Tensor>; N]> {
        let pass = Pass(std::ptr::from_ref(grad).addr());
        let step = || (self.step)(pass, &result.into(), &grad.into());
        let mut gradients = crate::device::going_backward(step)?.into_iter();
        Ok(std::array::from_fn(|_| gradients.next().flatten().map(|gradient| gradient.0)))
    }
}

type Gradient = Option<Tensor>;

impl CustomOp1 for Node {
    fn name(&self) -> &'static str {
        self.op
    }

    forward_on_every_device!(s1 l1);

    fn bwd(&self, _: &Tensor, result: &Tensor, grad: &Tensor) -> candle_core::Result<Gradient> {
        let [only] = self.gradients(result, grad)?;
        Ok(only)
    }
}

impl CustomOp2 for Node {
    fn name(&self) -> &'static str {
        self.op
    }

    forward_on_every_device!(s1 l1, s2 l2);

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        result: &Tensor,
        grad: &Tensor,
    ) -> candle_core::Result<(Gradient, Gradient)> {
        Ok(self.gradients(result, grad)?.into())
    }
}

impl CustomOp3 for Node {
    fn name(&self) -> &'static str {
        self.op
    }

    forward_on_every_device!(s1 l1, s2 l2, s3 l3);

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        result: &Tensor,
        grad: &Tensor,
    ) -> candle_core::Result<(Gradient, Gradient, Gradient)> {
        Ok(self.gradients(result, grad)?.into())
    }
}

#[cfg(test)]
mod tests {
    use batchlin_core::trial::ProductAndSquare;
    use candle_core::{CpuStorage, Device, Result, Storage, Var};

    use super::*;

    /// The variables 1 to 5, and their product and the square of their sum.
    fn outputs() -> Result<([Var; 5], [Tensor; 2])> {
        let variables = [1f64, 2., 3., 4., 5.].map(|x| Var::new(x, &Device::Cpu).unwrap());
        let terms = variables.each_ref().map(|x| Term::from(x.as_tensor()));
        let fresh = |x: Term| {
            crate::device::fresh(Storage::Cpu(CpuStorage::F64(vec![x.0.to_scalar().unwrap()])), &[])
        };
        Ok((
            variables,
            ProductAndSquare::apply(terms.each_ref().map(Some), fresh)?.map(|output| output.0),
        ))
    }

    fn gradients(loss: &Tensor, variables: &[Var; 5]) -> Result<[f64; 5]> {
        let all = loss.backward()?;
        Ok(variables.each_ref().map(|x| all.get(x).unwrap().to_scalar().unwrap()))
    }

    #[test]
    fn five_parents_get_the_gradients_of_either_output_or_both() -> Result<()> {
        let (variables, [product, square]) = outputs()?;
        assert_eq!(gradients(&product, &variables)?, [120., 60., 40., 30., 24.]);
        assert_eq!(gradients(&square, &variables)?, [30.; 5]);
        assert_eq!(gradients(&(product - square)?, &variables)?, [90., 30., 10., 0., -6.]);
        Ok(())
    }

    #[test]
    fn a_second_derivative_goes_through_the_outputs() -> Result<()> {
        const SWITCH: &str = "CANDLE_GRAD_DO_NOT_DETACH";
        if std::env::var_os(SWITCH).is_none() {
            let mut child = std::process::Command::new(std::env::current_exe()?);
            let report = child.arg("a_second_derivative_goes").env(SWITCH, "1").output()?.stdout;
            assert!(String::from_utf8_lossy(&report).contains("ok. 1 passed"));
            return Ok(());
        }
        let (variables, [product, square]) = outputs()?;
        let slope = (product + square)?.backward()?.remove(&variables[0]).unwrap();
        assert_eq!(gradients(&slope, &variables)?, [2., 62., 42., 32., 26.]);
        Ok(())
    }
}
