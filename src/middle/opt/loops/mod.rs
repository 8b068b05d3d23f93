//! Passes over natural loops. Irreducible cycles, which have several ways in, are left as they are.
//!
//! `canonical` puts loops in one form. `affine`, `trip_count` and `must_execute` analyse them, and the rest are passes.

mod affine;
mod canonical;
mod carry_rotations;
mod count_down;
mod exit_values;
mod induction;
mod licm;
mod must_execute;
mod rotate;
mod scalar_promotion;
mod trip_count;
mod unroll;

pub use self::carry_rotations::carry_rotations;
pub use self::count_down::count_down;
pub use self::exit_values::replace_exit_values;
pub use self::induction::step_pointers;
pub use self::licm::hoist_invariants;
pub use self::rotate::rotate_loops;
pub use self::scalar_promotion::promote_scalars;
pub use self::unroll::{unroll_fully, unroll_partly};
