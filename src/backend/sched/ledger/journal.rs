//! A table whose changes can be taken back, as a rejected move's must be.

use std::ops::Deref;

pub struct Journalled<T> {
    items: Vec<T>,
    /// What each change since the last `commit` has overwritten.
    log: Vec<(usize, T)>,
}

impl<T: Copy> Journalled<T> {
    pub fn new(items: Vec<T>) -> Self {
        Self { items, log: Vec::new() }
    }

    #[inline]
    pub fn edit(&mut self, index: usize) -> &mut T {
        self.log.push((index, self.items[index]));
        &mut self.items[index]
    }

    pub fn commit(&mut self) {
        self.log.clear();
    }

    pub fn roll_back(&mut self) {
        while let Some((index, item)) = self.log.pop() {
            self.items[index] = item;
        }
    }
}

impl<T> Deref for Journalled<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}
