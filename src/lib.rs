//! A compiler from Cmm with an explicit stack pointer to ARM Cortex-M.
#![allow(dead_code)]

mod options;
mod source;
