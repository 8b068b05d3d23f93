//! Passes over natural loops. Irreducible cycles, which have several ways in, are left as they are.
//!
//! `canonical` puts loops in one form. `affine`, `trip_count`, `must_execute`, `effects`, `pressure` and `simulation`
//! analyse them, `chains` and `idioms` copy their bodies, `regroup` serves `licm`, and the rest are passes.

mod affine;
mod canonical;
mod chains;
mod count_down;
mod counters;
mod effects;
mod exit_values;
mod idioms;
mod induction;
mod licm;
mod must_execute;
mod pressure;
mod regroup;
mod rotate;
mod scalar_promotion;
mod simulation;
mod trip_count;
mod unroll;
mod unroll_partly;
mod unswitch;

pub use self::count_down::count_down;
pub use self::counters::resize_counters;
pub use self::exit_values::replace_exit_values;
pub use self::induction::step_pointers;
pub use self::licm::hoist_invariants;
pub use self::rotate::rotate_loops;
pub use self::scalar_promotion::promote_scalars;
pub use self::unroll::unroll_fully;
pub use self::unroll_partly::unroll_partly;
pub use self::unswitch::unswitch_loops;
