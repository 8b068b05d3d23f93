//! Passes that rewrite whole expressions, where the simplifier's rules see only an instruction and its operands.

mod bytes;
mod dsp;
mod far_offsets;
mod merge_bytes;
mod products;
mod reassociate;
mod stretch;
mod sums;
mod wide;

pub use self::dsp::{find_dsp, find_overflow_tests};
pub use self::far_offsets::split_far_offsets;
pub use self::merge_bytes::merge_bytes;
pub use self::reassociate::{reassociate, reassociate_for_loops};
pub use self::wide::combine_wide;
