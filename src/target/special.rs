//! The numbers by which `mrs` and `msr` name the special registers.

pub const APSR: u8 = 0;
pub const MSP: u8 = 8;
pub const PSP: u8 = 9;
pub const MSPLIM: u8 = 10;
pub const PSPLIM: u8 = 11;
pub const PRIMASK: u8 = 16;
pub const BASEPRI: u8 = 17;
pub const FAULTMASK: u8 = 19;
pub const CONTROL: u8 = 20;
