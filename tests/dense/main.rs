//! LU and what is computed from it, through the facade: the same cases on every device.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod accuracy;
mod buffers;
mod cases;
mod cpu_large;
mod errors;
mod extreme_determinants;
mod extremes;
mod families;
mod halves;
mod independence;
mod kit;
mod large;
mod orthogonal;
mod permutations;
mod positive;
mod reference;
mod second_order;
mod sharing;
mod views;
