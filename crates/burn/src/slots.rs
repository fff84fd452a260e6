//! One container for the tensors of every kind of call, so that one extension method serves all.

/// The operands or the results of a call. Each kind of call says what its slots hold.
#[derive(Clone, Debug)]
pub(crate) struct Slots<Float, Int> {
    pub floats: [Option<Float>; 5],
    pub ints: [Option<Int>; 2],
}

impl<Float, Int> Slots<Float, Int> {
    /// Fills the slots from the front.
    pub fn new(
        floats: impl IntoIterator<Item = Option<Float>>,
        ints: impl IntoIterator<Item = Option<Int>>,
    ) -> Self {
        let (mut floats, mut ints) = (floats.into_iter(), ints.into_iter());
        Self {
            floats: std::array::from_fn(|_| floats.next().flatten()),
            ints: std::array::from_fn(|_| ints.next().flatten()),
        }
    }

    pub fn as_ref(&self) -> Slots<&Float, &Int> {
        Slots {
            floats: self.floats.each_ref().map(Option::as_ref),
            ints: self.ints.each_ref().map(Option::as_ref),
        }
    }

    /// Pairs the slots that are filled in both.
    pub fn zip<F, I>(self, other: Slots<F, I>) -> Slots<(Float, F), (Int, I)> {
        Slots::new(
            self.floats.into_iter().zip(other.floats).map(|(own, other)| own.zip(other)),
            self.ints.into_iter().zip(other.ints).map(|(own, other)| own.zip(other)),
        )
    }

    /// Converts the floats in order, and then the integers.
    pub fn map<F, I>(
        self,
        mut float: impl FnMut(Float) -> F,
        mut int: impl FnMut(Int) -> I,
    ) -> Slots<F, I> {
        Slots {
            floats: self.floats.map(|slot| slot.map(&mut float)),
            ints: self.ints.map(|slot| slot.map(&mut int)),
        }
    }
}

/// What a slot holds that the call is known to have.
pub(crate) fn filled<T>(slot: Option<T>) -> T {
    slot.expect("the call has this operand or result")
}
