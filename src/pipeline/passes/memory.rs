use super::*;

#[rustfmt::skip]
pub const BEFORE_INLINING: &[Row] = &[
];

#[rustfmt::skip]
pub const AFTER_INLINING: &[Row] = &[
];

#[rustfmt::skip]
pub const AFTER_LOOPS: &[Row] = &[
];
