//! The nodes that stand for memory and for the inputs and outputs of procedures, and the edges of loads and stores.
//!
//! An object has a node for each word that is accessed at a constant offset, and one for stores at any other. A frame
//! has new nodes at each moment of its procedure, so a load sees no later store; a whole loop is one moment.
//!
//! Memory that a procedure is given is an input of it and an output: each call joins
//! both to the objects that it passes, so a store through one parameter comes back through another if they overlap.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::graph::{Grade, Graph, Hop};
use super::pointers::{CALLERS_STACK, Object, Pointers, Targets};
use super::program::{Node, Program};
use crate::base::source::Span;
use crate::target::abi::MAX_WORDS;

/// What a procedure takes from a call, besides its arguments. The numbers are `pointer_number`s.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    /// What an address that it is given leads to, at any time in the call.
    Contents(usize),
    /// The same, before the procedure has stored anything.
    Initial(usize),
    /// That such an address may lead to writable memory, which makes a `secret` procedure's loads secret.
    Writable(usize),
    /// That a `secret` procedure has called it, directly or not.
    Reached,
}

impl Input {
    /// Arguments have the bits below `MAX_WORDS`.
    fn bit(self) -> u8 {
        let pointers = CALLERS_STACK + 1;
        let number = match self {
            Input::Contents(number) => number,
            Input::Initial(number) => pointers + number,
            Input::Writable(number) => 2 * pointers + number,
            Input::Reached => 3 * pointers,
        };
        (MAX_WORDS + number) as u8
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Input(usize, Input),
    /// What the procedure at a position stores through an address that it is given.
    Output(usize, usize),
    Word(Object, i32),
    /// What is stored in an object at offsets that are not constant.
    Anywhere(Object),
    /// All that an object holds.
    Whole(Object),
}

/// The memory that an access may touch.
pub struct Region {
    pub targets: Targets,
    /// The indices of its words, if there is one target and the offset in that is constant.
    pub words: Option<RangeInclusive<i32>>,
    /// It is a device's register, which holds only what is stored at this very address.
    pub is_device: bool,
}

impl From<Targets> for Region {
    fn from(targets: Targets) -> Self {
        Region { targets, words: None, is_device: false }
    }
}

/// Why writable memory may be secret though no secret is seen to be stored in it.
#[derive(Clone, Copy)]
pub enum Presumption {
    None,
    /// The procedure is `secret`, and the secret has this grade and origin.
    Secret(Grade, Hop),
    /// A `secret` procedure may reach this one.
    IfReached,
}

pub struct Memory<'a> {
    pub graph: Graph,
    pointers: &'a Pointers,
    /// Each with the moment at which it was made.
    nodes: FxHashMap<Key, (Node, u32)>,
    moment: u32,
    /// The present procedure may have stored something by now.
    pub has_stored: bool,
    /// Secret from the start.
    pub source: Node,
    /// What is stored through unknown addresses, and what may be loaded through them.
    unknown_stores: Node,
    unknown_loads: Node,
}

impl<'a> Memory<'a> {
    pub fn new(program: &Program, pointers: &'a Pointers) -> Self {
        let mut graph = Graph::new(program.node_count);
        let [source, unknown_stores, unknown_loads] = [(); 3].map(|()| graph.shared_node());
        graph.edge(unknown_stores, unknown_loads, Grade::Stored, None);
        Self {
            graph,
            pointers,
            nodes: FxHashMap::default(),
            moment: 0,
            has_stored: false,
            source,
            unknown_stores,
            unknown_loads,
        }
    }

    /// Begins a moment from which no path leads back to an earlier one.
    pub fn advance(&mut self) {
        self.moment += 1;
    }

    fn node(&mut self, key: Key) -> Node {
        let ages = matches!(key, Key::Word(object, _) | Key::Anywhere(object) | Key::Whole(object)
            if matches!(object, Object::Frame(_)) && !self.pointers.has_escaped(object));
        let earlier = match self.nodes.get(&key) {
            Some(&(node, moment)) if moment == self.moment || !ages => return node,
            known => known.map(|&(node, _)| node),
        };
        let node = match key {
            Key::Input(..) | Key::Output(..) => self.graph.node(),
            Key::Word(object, _) | Key::Anywhere(object) | Key::Whole(object) => match object {
                Object::Frame(_) => self.graph.node(),
                _ => self.graph.shared_node(),
            },
        };
        self.nodes.insert(key, (node, self.moment));
        earlier.into_iter().for_each(|earlier| self.graph.edge(earlier, node, Grade::Stored, None));
        match key {
            Key::Word(object, _) | Key::Anywhere(object) => {
                let whole = self.node(Key::Whole(object));
                self.graph.edge(node, whole, Grade::Stored, None);
            }
            Key::Whole(object) if self.pointers.has_escaped(object) => {
                let anywhere = self.node(Key::Anywhere(object));
                self.graph.edge(self.unknown_stores, anywhere, Grade::Stored, None);
                self.graph.edge(node, self.unknown_loads, Grade::Stored, None);
            }
            _ => {}
        }
        node
    }

    /// An input of the procedure at a position, with its bit.
    pub fn input(&mut self, position: usize, input: Input) -> (Node, u8) {
        (self.node(Key::Input(position, input)), input.bit())
    }

    pub fn output(&mut self, position: usize, number: usize) -> Node {
        self.node(Key::Output(position, number))
    }

    /// Lets what a region holds flow to a node of the procedure at a position.
    pub fn read(&mut self, position: usize, region: &Region, to: Node, presumption: Presumption, hop: Option<Hop>) {
        let Region { targets, words, is_device } = region;
        let input = if self.has_stored { Input::Contents } else { Input::Initial };
        let mut keys: Vec<Key> = targets.given().map(|number| Key::Input(position, input(number))).collect();
        for &object in targets.objects.iter().filter(|object| !object.is_read_only()) {
            match words.clone() {
                Some(words) => {
                    keys.extend(words.map(|word| Key::Word(object, word)));
                    keys.extend((!is_device).then_some(Key::Anywhere(object)));
                }
                None => keys.push(Key::Whole(object)),
            }
        }
        for key in keys {
            let from = self.node(key);
            self.graph.edge(from, to, Grade::Stored, hop);
        }
        if targets.is_unknown {
            self.graph.edge(self.unknown_loads, to, Grade::Stored, hop);
        }
        match presumption {
            Presumption::Secret(grade, origin) => self.if_writable(position, targets, to, grade, Some(origin)),
            // For an address that it is given, the caller has presumed.
            Presumption::IfReached if targets.names_writable_memory() => {
                let (reached, _) = self.input(position, Input::Reached);
                self.graph.edge(reached, to, Grade::Stored, hop);
            }
            Presumption::IfReached | Presumption::None => {}
        }
    }

    /// Makes a node secret in the calls in which some of these targets are not read-only.
    pub fn if_writable(&mut self, position: usize, targets: &Targets, to: Node, grade: Grade, hop: Option<Hop>) {
        if targets.names_writable_memory() {
            return self.graph.edge(self.source, to, grade, hop);
        }
        for number in targets.given() {
            let (writable, _) = self.input(position, Input::Writable(number));
            self.graph.edge(writable, to, grade, hop);
        }
    }

    /// Lets a node of the procedure at a position flow into a region.
    pub fn write(&mut self, position: usize, from: Node, region: &Region, hop: Option<Hop>) {
        let Region { targets, words, .. } = region;
        self.has_stored = true;
        let mut keys: Vec<Key> = targets.given().map(|number| Key::Output(position, number)).collect();
        for &object in targets.objects.iter().filter(|object| !object.is_read_only()) {
            match words.clone() {
                Some(words) => keys.extend(words.map(|word| Key::Word(object, word))),
                None => keys.push(Key::Anywhere(object)),
            }
        }
        for key in keys {
            let to = self.node(key);
            self.graph.edge(from, to, Grade::Stored, hop);
        }
        if targets.is_unknown {
            self.graph.edge(from, self.unknown_stores, Grade::Stored, hop);
        }
    }
}

pub fn hop(span: Span, text: &'static str) -> Option<Hop> {
    Some(Hop { span, text, is_origin: false })
}

pub fn origin(span: Span, text: &'static str) -> Hop {
    Hop { span, text, is_origin: true }
}
