//! Candle's errors and ours, as one type that `?` makes of either.

use batchlin_core::Error;

pub(crate) struct Fault(candle_core::Error);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(candle_core::Error::wrap(error))
    }
}

impl From<candle_core::Error> for Fault {
    fn from(error: candle_core::Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for candle_core::Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

/// The error for a wrong argument.
pub(crate) fn refuse<T, E: From<Fault>>(
    op: &'static str,
    argument: &'static str,
    expected: impl std::fmt::Display,
    got: impl std::fmt::Display,
) -> std::result::Result<T, E> {
    Err(Fault::from(Error::argument(op, argument, expected, got)).into())
}
