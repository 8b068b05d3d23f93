//! The nodes that stand for memory, and the edges of reads and writes.
//!
//! Objects are field-sensitive: each has a node for every word that is accessed at a constant offset, and one for the
//! stores at any other. A frame that has not escaped is flow-sensitive too: its nodes get new versions at each *epoch*,
//! with edges only from older versions to newer, so a load sees no later store. A whole loop is one epoch.
//!
//! The memory behind a formal pointer is both an input and an output of its procedure. Each call binds both to the
//! objects that it passes, so a store through one parameter comes back through another if they alias.

use super::FlowBuilder;
use crate::base::Span;
use crate::front::check::secrets::graph::{Grade, Node, Nodes, Note, origin};
use crate::front::check::secrets::objects::{CALLERS_STACK, MemObject, Pointees};
use crate::front::check::secrets::sinks::PRESUMED;
use crate::ir::Base;
use crate::target::abi::MAX_WORDS;

/// What a procedure takes from a call, besides its arguments. The numbers are those of formal pointers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    /// The memory behind the pointer, at any time in the call.
    Contents(usize),
    /// The same, before the procedure has stored anything.
    Initial(usize),
    /// Tainted if the pointer may lead to writable memory, which makes a `secret` procedure's loads secret.
    Writable(usize),
    /// Tainted if a `secret` procedure has called it, directly or not.
    Reached,
}

/// Names a node that is made on first use. A first field that is a number is the position of a procedure.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NodeKey {
    Input(usize, Input),
    /// What it stores through a formal pointer.
    Output(usize, usize),
    /// What it stores in one stack slot, which it may return through.
    Slot(usize, Base, i32),
    /// All the sinks of one of the runtime's procedures.
    Sinks(usize),
    Memory(MemObject, Field),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Field {
    Word(i32),
    /// What is stored at offsets that are not constant.
    Indexed,
    /// All that the object holds.
    All,
}

/// The fields that a read touches, and those that a write touches, if the offset is not known.
pub const ALL: &[Field] = &[Field::All];
pub const INDEXED: &[Field] = &[Field::Indexed];

impl FlowBuilder<'_> {
    pub(super) fn node(&mut self, key: NodeKey) -> Node {
        let NodeKey::Memory(object, field) = key else {
            return self.nodes.entry(key).or_insert_with(|| (self.graph.node(), 0)).0;
        };
        let (is_frame, has_escaped) = (matches!(object, MemObject::Frame(_)), self.points_to.escaped.contains(&object));
        let older = match self.nodes.get(&key) {
            Some(&(node, epoch)) if epoch == self.epoch || !is_frame || has_escaped => return node,
            known => known.map(|&(node, _)| node),
        };
        let node = if is_frame { self.graph.node() } else { self.graph.global_node() };
        self.nodes.insert(key, (node, self.epoch));
        self.graph.connect(older.as_slice(), &[node], Grade::Stored, None);
        if field != Field::All {
            let all = self.node(NodeKey::Memory(object, Field::All));
            self.graph.edge(node, all, Grade::Stored, None);
        } else if has_escaped {
            let indexed = self.node(NodeKey::Memory(object, Field::Indexed));
            self.graph.edge(Node::UNKNOWN_STORES, indexed, Grade::Stored, None);
            self.graph.edge(node, Node::UNKNOWN_LOADS, Grade::Stored, None);
        }
        node
    }

    /// An input of the procedure at a position, with its bit. Arguments have the bits below `MAX_WORDS`.
    pub(super) fn input(&mut self, position: usize, input: Input) -> (Node, u8) {
        const FORMALS: usize = CALLERS_STACK + 1;
        let index = match input {
            Input::Contents(number) => number,
            Input::Initial(number) => FORMALS + number,
            Input::Writable(number) => 2 * FORMALS + number,
            Input::Reached => 3 * FORMALS,
        };
        (self.node(NodeKey::Input(position, input)), (MAX_WORDS + index) as u8)
    }

    /// The nodes for some fields of some memory, given those for what formal and unknown pointers lead to.
    fn memory(&mut self, of: &Pointees, fields: &[Field], formal: impl Fn(usize) -> NodeKey, unknown: Node) -> Nodes {
        let writable = of.objects.iter().filter(|object| !object.is_read_only());
        let keys = writable.flat_map(|&object| fields.iter().map(move |&field| NodeKey::Memory(object, field)));
        let nodes = of.formals().map(formal).chain(keys).map(|key| self.node(key));
        nodes.chain(of.is_unknown().then_some(unknown)).collect()
    }

    /// Lets what some memory holds flow to a node.
    pub(super) fn read(&mut self, pointees: &Pointees, fields: &[Field], to: Node, note: Option<Note>) {
        let input = if self.has_stored { Input::Contents } else { Input::Initial };
        let position = self.procedure.position;
        let from = self.memory(pointees, fields, |number| NodeKey::Input(position, input(number)), Node::UNKNOWN_LOADS);
        self.graph.connect(&from, &[to], Grade::Stored, note);
    }

    /// Lets a node flow into some memory.
    pub(super) fn write(&mut self, from: Node, pointees: &Pointees, fields: &[Field], note: Option<Note>) {
        self.has_stored = true;
        let position = self.procedure.position;
        let to = self.memory(pointees, fields, |number| NodeKey::Output(position, number), Node::UNKNOWN_STORES);
        self.graph.connect(&[from], &to, Grade::Stored, note);
    }

    /// A new node for what a callee or a block prim may read in some memory.
    pub(super) fn contents(&mut self, pointees: &Pointees, span: Span) -> Node {
        let node = self.graph.node();
        self.read_for_callee(pointees, node, span);
        node
    }

    pub(super) fn read_for_callee(&mut self, pointees: &Pointees, to: Node, span: Span) {
        self.read(pointees, ALL, to, None);
        match self.procedure.function.attributes.secret {
            true => self.taint_if_writable(pointees, to, Grade::Stored, origin(span, PRESUMED)),
            false => self.taint_if_reached(pointees, to, None),
        }
    }

    /// Taints a node in those calls in which some of this memory is not read-only.
    pub(super) fn taint_if_writable(&mut self, pointees: &Pointees, to: Node, grade: Grade, note: Option<Note>) {
        if pointees.has_writable() {
            return self.graph.edge(Node::SOURCE, to, grade, note);
        }
        for number in pointees.formals() {
            let writable = self.node(NodeKey::Input(self.procedure.position, Input::Writable(number)));
            self.graph.edge(writable, to, grade, note);
        }
    }

    /// Taints a read of writable memory in those calls that come from a `secret` procedure. The memory behind a formal
    /// pointer is left out, as the caller has done the same for that.
    pub(super) fn taint_if_reached(&mut self, pointees: &Pointees, to: Node, note: Option<Note>) {
        if pointees.has_writable() {
            let reached = self.node(NodeKey::Input(self.procedure.position, Input::Reached));
            self.graph.edge(reached, to, Grade::Stored, note);
        }
    }

    /// Ends the epoch before a store, unless a loop can lead back to the loads before it.
    pub(super) fn begin_store(&mut self) {
        self.epoch += u32::from(!self.is_in_loop);
    }
}
