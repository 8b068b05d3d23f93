//! Families of small procedures for the passes on memory.

use super::programs::Family;

pub fn families() -> Vec<Family> {
    Vec::new()
}
