//! The points-to analysis: which objects each value may be an address in.
//!
//! A procedure's targets are in terms of its own parameters, and each call puts its arguments in their place, so one
//! helper can serve many buffers. Addresses are not followed through memory. An object whose address is stored, or
//! given to unseen code, has *escaped*; an address that is loaded is *unknown*, and may be in any escaped object.
//!
//! ```text
//! next(p) { return (p + 4); }              the result points where parameter 0 does
//! (q) = call next(key); W_[slot] = q;      q points into key's block, which escapes
//! ```

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::program::{Call, Callee, Node, Procedure, Program, Step};
use super::roles::{ADDRESS, DISTANCE, OTHER, Roles, gives_number, may_be_address};
use super::worklist::Worklist;
use crate::front::check::frames::Destination;
use crate::ir::stack_values::constant_step;
use crate::ir::{
    BinaryOp, Convention, DataId, Definition, Globals, InstData, Op, SectionKind, Size, Symbol, Value, ValueDef,
};

/// Memory that is told apart from all other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    /// Any read-only data or code.
    ReadOnly,
    /// Read-only data that holds addresses, all of them read-only too.
    ReadOnlyTable,
    /// Read-only data that holds an address of other memory.
    Descriptor,
    Data(DataId),
    /// The frame of the procedure at this position.
    Frame(usize),
    /// What the call with this result allocates.
    Heap(Node),
    External(Symbol),
    /// What constant addresses lead to.
    Absolute,
    /// What the caller of the procedure at this position gives it, if that is not in the program.
    Outside(usize),
}

impl Object {
    pub fn is_read_only(self) -> bool {
        matches!(self, Object::ReadOnly | Object::ReadOnlyTable | Object::Descriptor)
    }
}

/// Numbers the addresses that a procedure is given: its parameters, of which the last ones share a number, and Sp.
pub const CALLERS_STACK: usize = 19;

pub fn pointer_number(param: usize) -> usize {
    param.min(CALLERS_STACK - 1)
}

/// Where chips have memory that can be written, for a table that holds such an address as a number.
const RAM: std::ops::Range<u32> = 0x1000_0000..0xe000_0000;

/// A value that may point into more objects lets the rest escape.
const MOST_OBJECTS: usize = 16;

#[derive(Clone, Default)]
pub struct Targets {
    /// A bit for each `pointer_number`.
    given: u32,
    pub is_unknown: bool,
    pub objects: SmallVec<[Object; 1]>,
    indices: Indices,
}

/// Where the terms of a sum that were taken for indices would point. In `tag + p - table`, `tag` looks like an index
/// until `table` is subtracted.
#[derive(Clone, Copy, Default, PartialEq)]
struct Indices {
    given: u32,
    is_unknown: bool,
}

impl Targets {
    pub fn unknown() -> Self {
        Targets { is_unknown: true, ..Targets::default() }
    }

    pub fn of(object: Object) -> Self {
        Targets { objects: [object].into(), ..Targets::default() }
    }

    /// All that Sp leads to.
    pub fn stack(position: usize) -> Self {
        Targets { given: 1 << CALLERS_STACK, ..Targets::of(Object::Frame(position)) }
    }

    /// What is at this distance from Sp on entry.
    pub fn slot(position: usize, offset: i32) -> Self {
        match offset {
            ..4 => Targets::of(Object::Frame(position)),
            _ => Targets { given: 1 << CALLERS_STACK, ..Targets::default() },
        }
    }

    pub fn given(&self) -> impl Iterator<Item = usize> + use<> {
        let given = self.given;
        (0..=CALLERS_STACK).filter(move |number| given >> number & 1 != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.given == 0 && !self.is_unknown && self.objects.is_empty()
    }

    /// Whether some target other than those that the procedure is given can be written.
    pub fn names_writable_memory(&self) -> bool {
        self.is_unknown || self.objects.iter().any(|object| !object.is_read_only())
    }

    fn add_index(&mut self, index: &Targets) {
        self.indices.given |= index.given | index.indices.given;
        self.indices.is_unknown |= index.names_writable_memory() || index.indices.is_unknown;
    }

    /// For a sum whose address may have been cancelled.
    fn with_indices(self) -> Self {
        Targets {
            given: self.given | self.indices.given,
            is_unknown: self.is_unknown | self.indices.is_unknown,
            ..self
        }
    }

    fn add(&mut self, other: &Targets) {
        self.given |= other.given;
        self.is_unknown |= other.is_unknown;
        self.indices.given |= other.indices.given;
        self.indices.is_unknown |= other.indices.is_unknown;
        for &object in &other.objects {
            if !self.objects.contains(&object) {
                self.objects.push(object);
            }
        }
    }
}

pub struct Pointers {
    pub roles: Roles,
    targets: SecondaryMap<Node, Targets>,
    escaped: FxHashSet<Object>,
    /// The objects in which an address is plainly stored, and whether one is stored where that cannot be told.
    linking: FxHashSet<Object>,
    links_anywhere: bool,
    /// The object that each block of data is.
    blocks: Vec<Object>,
}

impl Pointers {
    pub fn new(program: &Program) -> Self {
        let (worklist, globals) = (Worklist::new(program), program.globals);
        let mut pointers = Pointers {
            roles: Roles::new(program, &worklist),
            targets: SecondaryMap::new(),
            escaped: FxHashSet::from_iter([Object::Absolute]),
            linking: FxHashSet::from_iter([Object::Descriptor]),
            links_anywhere: false,
            blocks: globals.data.keys().map(|block| block_object(globals, block)).collect(),
        };
        for address in globals.data.values().flat_map(|block| &block.addresses) {
            pointers.escaped.insert(pointers.object(globals, address.symbol));
        }
        let tables = globals.data.iter().filter(|(_, block)| !block.addresses.is_empty());
        pointers.linking.extend(tables.map(|(block, _)| Object::Data(block)));
        program.procedures.iter().enumerate().for_each(|(at, procedure)| pointers.seed(globals, at, procedure));
        worklist.run(program, |position, step, changed| {
            Transfer { pointers: &mut pointers, program, position, changed }.apply(step)
        });
        for (position, procedure) in program.procedures.iter().enumerate() {
            if pointers.targets[procedure.escaped].given != 0 {
                pointers.escaped.insert(Object::Outside(position));
            }
            pointers.note_links(procedure);
        }
        pointers
    }

    pub fn targets(&self, node: Node) -> &Targets {
        &self.targets[node]
    }

    pub fn has_escaped(&self, object: Object) -> bool {
        self.escaped.contains(&object)
    }

    /// Whether a stored word is an address, or a parameter that may be one. What is computed from one is taken for data.
    pub fn is_plain_address(&self, procedure: &Procedure, word: Value) -> bool {
        let (function, node) = (procedure.function, procedure.node(word));
        let step = function.definition(word).and_then(|inst| constant_step(function, inst));
        let is_parameter = matches!(function.values[step.map_or(word, |(from, _)| from)], ValueDef::Param(_));
        self.roles.of(node) & ADDRESS != 0 || is_parameter && self.targets[node].given != 0
    }

    /// Whether these targets may hold addresses that lead further.
    pub fn may_link(&self, targets: &Targets) -> bool {
        let is_any = targets.given != 0 || targets.is_unknown;
        self.links_anywhere && (is_any || targets.names_writable_memory())
            || targets.objects.iter().any(|object| self.linking.contains(object))
    }

    fn note_links(&mut self, procedure: &Procedure) {
        let function = procedure.function;
        for store in function.insts.values().filter(|inst| inst.op.is_store() && !function.attributes.runtime) {
            let (into, word) = (&self.targets[procedure.node(store.args[0])], procedure.node(store.args[1]));
            if self.is_plain_address(procedure, store.args[1]) {
                self.linking.extend(&into.objects);
            }
            self.links_anywhere |= self.roles.of(word) & ADDRESS != 0 && (into.given != 0 || into.is_unknown);
        }
    }

    pub fn object(&self, globals: &Globals, symbol: Symbol) -> Object {
        match globals.symbols[symbol].definition {
            Definition::Data { block, .. } => self.blocks[block.as_u32() as usize],
            Definition::Procedure => Object::ReadOnly,
            Definition::External => Object::External(symbol),
        }
    }

    fn seed(&mut self, globals: &Globals, position: usize, procedure: &Procedure) {
        let function = procedure.function;
        for (value, &def) in function.values.iter() {
            let object = match def {
                ValueDef::Address(symbol, _) => self.object(globals, symbol),
                ValueDef::Const(word) if may_be_address(word) => Object::Absolute,
                _ => continue,
            };
            self.targets[procedure.node(value)] = Targets::of(object);
        }
        for (index, &param) in procedure.params.iter().enumerate() {
            self.targets[param].given = 1 << pointer_number(index);
        }
        for point in function.return_points() {
            procedure
                .nodes(&function.blocks[point].params)
                .into_iter()
                .for_each(|p| self.targets[p] = Targets::unknown());
        }
        if function.convention == Convention::Cmm {
            for block in function.return_points().chain([function.entry()]) {
                let sp = function.blocks[block].params[0];
                self.targets[procedure.node(sp)] = match procedure.analysis.stack.entry_offset(sp) {
                    Some(..0) => Targets::of(Object::Frame(position)),
                    _ => Targets::stack(position),
                };
            }
        }
    }
}

fn is_read_only(section: &SectionKind) -> bool {
    match section {
        SectionKind::ReadOnly | SectionKind::Text => true,
        SectionKind::Named(name) => name == ".rodata" || name.starts_with(".rodata."),
        SectionKind::Data | SectionKind::Bss => false,
    }
}

fn block_object(globals: &Globals, id: DataId) -> Object {
    let block = &globals.data[id];
    let leads_to_read_only = |symbol: Symbol| match globals.symbols[symbol].definition {
        Definition::Data { block, .. } => is_read_only(&globals.data[block].section),
        definition => definition == Definition::Procedure,
    };
    let words = block.bytes.chunks_exact(4).map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]));
    if !is_read_only(&block.section) {
        Object::Data(id)
    } else if block.addresses.iter().any(|address| !leads_to_read_only(address.symbol)) {
        Object::Descriptor
    } else if block.addresses.is_empty() || words.into_iter().any(|word| RAM.contains(&word)) {
        Object::ReadOnly
    } else {
        Object::ReadOnlyTable
    }
}

/// Applies one step of the procedure at `position`.
struct Transfer<'a> {
    pointers: &'a mut Pointers,
    program: &'a Program<'a>,
    position: usize,
    changed: &'a mut Vec<Node>,
}

impl<'a> Transfer<'a> {
    fn procedure(&self) -> &'a Procedure<'a> {
        &self.program.procedures[self.position]
    }

    fn union(&self, nodes: impl IntoIterator<Item = Node>) -> Targets {
        let mut union = Targets::default();
        nodes.into_iter().for_each(|node| union.add(&self.pointers.targets[node]));
        union
    }

    fn add(&mut self, node: Node, new: &Targets) {
        let known = &mut self.pointers.targets[node];
        let summary = |known: &Targets| (known.given, known.is_unknown, known.objects.len(), known.indices);
        let before = summary(known);
        known.add(new);
        if known.objects.len() > MOST_OBJECTS {
            self.pointers.escaped.extend(known.objects.drain(MOST_OBJECTS..));
            known.is_unknown = true;
        }
        self.changed.extend((before != summary(known)).then_some(node));
    }

    fn escape(&mut self, targets: Targets) {
        self.pointers.escaped.extend(targets.objects);
        self.add(self.procedure().escaped, &Targets { given: targets.given, ..Targets::default() });
    }

    fn apply(&mut self, step: &Step) {
        let procedure = self.procedure();
        match step {
            &Step::Copy { from, to } => self.add(to, &self.union([from])),
            &Step::Inst(inst) => {
                let inst = &procedure.function.insts[inst];
                let targets = self.instruction(inst);
                inst.results.iter().for_each(|&result| self.add(procedure.node(result), &targets));
            }
            Step::Call(call) => self.call(call),
            Step::Leave { words, destination, .. } => {
                if procedure.is_address_taken || *destination != Destination::Caller {
                    self.escape(self.union(words.iter().copied()));
                }
            }
            Step::Branch(_) => {}
        }
    }

    fn instruction(&mut self, inst: &InstData) -> Targets {
        let procedure = self.procedure();
        let args = procedure.nodes(&inst.args);
        match inst.results.first().and_then(|&result| procedure.analysis.stack.entry_offset(result)) {
            Some(..0) => return Targets::of(Object::Frame(self.position)),
            Some(_) => return Targets::stack(self.position),
            None => {}
        }
        match inst.op {
            Op::InStack => Targets::stack(self.position),
            Op::Load(access) if access.size < Size::Word => Targets::default(),
            Op::Load(_) if procedure.function.as_constant(inst.args[0]).is_some() => Targets::unknown(),
            Op::Load(_) | Op::XLoad(_) => {
                let from = &self.pointers.targets[args[0]];
                let mut loaded = Targets::default();
                loaded.objects.extend(from.objects.contains(&Object::ReadOnlyTable).then_some(Object::ReadOnly));
                loaded.is_unknown =
                    from.given != 0 || from.is_unknown || from.objects.iter().any(|&o| o != Object::ReadOnlyTable);
                loaded
            }
            Op::Store(_) | Op::XStore(_) | Op::Atomic(..) | Op::System(_) => {
                let is_address = usize::from(!matches!(inst.op, Op::System(_)));
                self.escape(self.union(args.into_iter().skip(is_address)));
                Targets::unknown()
            }
            _ if gives_number(procedure, inst) => Targets::default(),
            Op::Binary(BinaryOp::Add | BinaryOp::Or) => {
                let is_index = |at: usize| self.pointers.roles.is_index(procedure, inst.args[at], inst.args[1 - at]);
                let mut sum = self.union((0..2).filter(|&at| !is_index(at)).map(|at| args[at]));
                (0..2).filter(|&at| is_index(at)).for_each(|at| sum.add_index(&self.pointers.targets[args[at]]));
                let has_distance = args.iter().any(|&arg| self.pointers.roles.of(arg) & DISTANCE != 0);
                if has_distance { sum.with_indices() } else { sum }
            }
            Op::Binary(BinaryOp::Sub) if self.pointers.roles.of(args[1]) == OTHER => {
                let mut difference = self.union([args[0]]);
                difference.add_index(&self.pointers.targets[args[1]]);
                difference
            }
            Op::Binary(BinaryOp::Sub | BinaryOp::Xor) => self.union(args).with_indices(),
            Op::Binary(BinaryOp::And) if procedure.function.as_constant(inst.args[1]).is_some() => {
                self.union([args[0]])
            }
            Op::Select => self.union([args[1], args[2]]),
            _ => self.union(args),
        }
    }

    /// A callee's targets as its caller sees them.
    fn substitute(&self, call: &Call, callee: usize, node: Node) -> Targets {
        let theirs = &self.pointers.targets[node];
        let is_given = |&(index, _): &(usize, &Node)| theirs.given >> pointer_number(index) & 1 != 0;
        let mut ours = self.union(call.args.iter().enumerate().filter(is_given).map(|(_, &arg)| arg));
        if theirs.given >> CALLERS_STACK != 0 {
            ours.add(&Targets::stack(self.position));
        }
        // The callee's frame is gone when it returns.
        let objects = theirs.objects.iter().copied().filter(|&object| object != Object::Frame(callee)).collect();
        ours.add(&Targets { given: 0, is_unknown: theirs.is_unknown, objects, ..Targets::default() });
        ours.indices.is_unknown |= theirs.indices != Indices::default();
        ours
    }

    fn call(&mut self, call: &Call) {
        let args = || call.args.iter().copied();
        let results = match call.callee {
            Callee::Named(position) | Callee::Started { position, .. }
                if !self.program.procedures[position].function.attributes.runtime =>
            {
                let callee = &self.program.procedures[position];
                self.escape(self.substitute(call, position, callee.escaped));
                // A thread keeps its argument after the call.
                if call.results.contains(&self.program.thread_result) {
                    self.escape(self.union(args()));
                }
                for (&theirs, &ours) in callee.results.iter().zip(&call.results) {
                    match self.substitute(call, position, theirs) {
                        targets if ours == self.program.thread_result => self.escape(targets),
                        targets => self.add(ours, &targets),
                    }
                }
                return;
            }
            Callee::Routine(_) => self.union(args()),
            Callee::Service { handling, .. } if handling.allocates => {
                return call.results.iter().for_each(|&result| self.add(result, &Targets::of(Object::Heap(result))));
            }
            Callee::Service { handling, follows } => {
                if !follows {
                    self.escape(self.union(handling.passes_on.and_then(|word| args().nth(word))));
                }
                Targets::unknown()
            }
            Callee::Unseen { is_indirect: false, is_vouched: true } => {
                self.escape(self.union(args()));
                Targets { is_unknown: true, ..self.union(args()) }
            }
            Callee::Unseen { .. } | Callee::Named(_) | Callee::Started { .. } => {
                self.escape(self.union(args()));
                Targets::unknown()
            }
        };
        call.results.iter().for_each(|&result| self.add(result, &results));
    }
}
