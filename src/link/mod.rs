//! Lays out a bootable image.

pub mod names;
