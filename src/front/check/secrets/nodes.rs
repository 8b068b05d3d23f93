//! The nodes of the value-flow graph.

use cranelift_entity::{SecondaryMap, entity_impl};
use smallvec::SmallVec;

/// An SSA value of some procedure, or anything else that can hold a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node(u32);
entity_impl!(Node, "node");

/// The global nodes that every program has.
impl Node {
    /// The taint source: every secret comes from here.
    pub const SOURCE: Self = Self(0);
    /// What is stored through unknown addresses.
    pub const UNKNOWN_STORES: Self = Self(1);
    /// What may be loaded through unknown addresses.
    pub const UNKNOWN_LOADS: Self = Self(2);
    /// The contents of every object whose address is stored in memory.
    pub const STORED_POINTEES: Self = Self(3);
    /// What `join` gets from the threads that run named procedures.
    pub const THREAD_RESULT: Self = Self(4);
    /// The words that are returned somewhere other than to the caller's return address.
    pub const NON_LOCAL_RESULTS: Self = Self(5);
    /// The results of all address-taken procedures.
    pub const INDIRECT_RESULTS: Self = Self(6);
    /// Tainted if a `secret` procedure reaches an indirect call.
    pub const INDIRECT_REACHED: Self = Self(7);
    /// What the callers' stack slots hold before an indirect call.
    pub const INDIRECT_STACK_IN: Self = Self(8);
    /// What an address-taken procedure stores in its caller's stack slots.
    pub const INDIRECT_STACK_OUT: Self = Self(9);
    pub const PREDEFINED: usize = 10;
}

pub type Nodes = SmallVec<[Node; 4]>;

/// Adjacency lists. Most nodes have only one edge.
pub type Lists<T> = SecondaryMap<Node, SmallVec<[T; 1]>>;
