//! Many short lists that only grow, in two allocations: the edges of a graph.

use cranelift_entity::{EntityRef, SecondaryMap};

pub struct Lists<K: EntityRef, T> {
    /// A link is an index into `items` plus one, or 0 for none.
    newest: SecondaryMap<K, u32>,
    items: Vec<(T, u32)>,
}

impl<K: EntityRef, T> Default for Lists<K, T> {
    fn default() -> Self {
        Self { newest: SecondaryMap::new(), items: Vec::new() }
    }
}

impl<K: EntityRef, T> Lists<K, T> {
    pub fn push(&mut self, key: K, item: T) {
        self.items.push((item, self.newest[key]));
        self.newest[key] = self.items.len() as u32;
    }

    /// The newest first.
    pub fn get(&self, key: K) -> impl Iterator<Item = &T> {
        let follow = |link: u32| link.checked_sub(1).map(|index| &self.items[index as usize]);
        std::iter::successors(follow(self.newest[key]), move |entry| follow(entry.1)).map(|entry| &entry.0)
    }
}
