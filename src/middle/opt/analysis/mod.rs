//! What several passes need to know of a procedure, beyond the analyses in `ir`. Nothing here changes its code.

mod addresses;
mod alias;
mod blocks;
mod call_free_regions;
mod frame_use;
mod known_bits;
mod origins;
mod patterns;
mod range;
mod speculation;
mod state_variables;
mod survivors;
mod value_ranges;

pub use self::addresses::*;
pub use self::alias::*;
pub use self::blocks::*;
pub use self::call_free_regions::*;
pub use self::frame_use::*;
pub use self::known_bits::*;
pub use self::origins::*;
pub use self::patterns::*;
pub use self::range::*;
pub use self::speculation::*;
pub use self::state_variables::*;
pub use self::survivors::*;
pub use self::value_ranges::*;
