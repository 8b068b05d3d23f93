//! The program as the check sees it: every value has a number of its own, and each procedure is a bag of steps.
//!
//! Calls, jumps and the runtime's starts of named procedures all become a `Call`. Words past the tenth, which travel
//! in the context block, become ordinary arguments and results.

use cranelift_entity::{EntityRef, SecondaryMap, entity_impl};

use super::services::{Handling, Start};
use crate::base::graph;
use crate::base::source::Span;
use crate::front::check::frames::Destination;
use crate::front::check::{Analysis, Positions, Service, extra_word, instructions};
use crate::ir::{
    Block, Convention, Exit, Function, Globals, Inst, Linkage, Module, Op, RoutineKind, Symbol, Value, ValueDef,
};
use crate::target::abi::REGISTER_WORDS;

/// A value of some procedure, or anything else that can hold a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node(u32);
entity_impl!(Node, "node");

#[derive(Clone, Copy)]
pub enum Callee {
    /// By its position in the module.
    Named(usize),
    /// A named procedure that the runtime calls. `is_direct` says that a leak of its argument is an error.
    Started {
        position: usize,
        is_direct: bool,
    },
    /// With `follows`, a `Started` call stands for what it does with its first two arguments.
    Service {
        handling: Handling,
        follows: bool,
    },
    Routine(RoutineKind),
    Unseen {
        is_indirect: bool,
        is_vouched: bool,
    },
}

/// Where a call or jump is in its procedure.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Inst(Inst),
    Exit(Block),
}

pub struct Call {
    pub place: Place,
    pub callee: Callee,
    pub target: Node,
    /// Whether the callee can reach its caller's slots.
    pub passes_sp: bool,
    pub args: Vec<Node>,
    pub results: Vec<Node>,
    pub span: Span,
}

impl Call {
    /// The position of the procedure that it enters.
    pub fn entered(&self) -> Option<usize> {
        match self.callee {
            Callee::Named(position) | Callee::Started { position, .. } => Some(position),
            _ => None,
        }
    }
}

pub enum Step {
    Copy {
        from: Node,
        to: Node,
    },
    /// Any instruction but a call, or an access of a word past the tenth.
    Inst(Inst),
    Call(Call),
    /// The end of a block that branches.
    Branch(Block),
    /// The end of a block that returns or jumps, with the words that come to its return address.
    Leave {
        block: Block,
        words: Vec<Node>,
        destination: Destination,
    },
}

pub struct Procedure<'a> {
    pub function: &'a Function,
    pub analysis: &'a Analysis<'a>,
    first: usize,
    pub params: Vec<Node>,
    pub results: Vec<Node>,
    /// Stands for the addresses that it stores or gives to unseen code.
    pub escaped: Node,
    /// In reverse postorder of their blocks.
    pub steps: Vec<Step>,
    /// For each step, the end of the longest run of steps from it to one that can lead back to it, or else 0.
    pub loop_ends: Vec<usize>,
    /// It may be called by code that is not in the program, or nothing calls it.
    pub is_root: bool,
    pub is_address_taken: bool,
}

impl Procedure<'_> {
    pub fn node(&self, value: Value) -> Node {
        Node::new(self.first + value.index())
    }

    pub fn value(&self, node: Node) -> Option<Value> {
        node.index().checked_sub(self.first).filter(|&index| index < self.function.values.len()).map(Value::new)
    }

    pub fn nodes(&self, values: &[Value]) -> Vec<Node> {
        values.iter().map(|&value| self.node(value)).collect()
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().filter_map(|step| if let Step::Call(call) = step { Some(call) } else { None })
    }
}

pub struct Program<'a> {
    pub globals: &'a Globals,
    pub procedures: Vec<Procedure<'a>>,
    /// What the threads that named procedures run give to `join`.
    pub thread_result: Node,
    pub node_count: usize,
}

struct Reader<'a> {
    module: &'a Module,
    positions: &'a Positions,
    handlings: SecondaryMap<Symbol, Option<Handling>>,
    /// The most words that any procedure returns, and that any takes or gives past the tenth.
    most_results: usize,
    most_extra: usize,
    is_address_taken: SecondaryMap<Symbol, bool>,
    node_count: usize,
}

const THREAD_RESULT: Node = Node(0);

impl<'a> Program<'a> {
    pub fn new(module: &'a Module, analyses: &'a [Analysis], positions: &'a Positions, services: &[Service]) -> Self {
        let extra_words = |function: &'a Function| function.insts.values().filter_map(|i| extra_word(function, i));
        let most_extra =
            module.functions.iter().flat_map(extra_words).max().map_or(0, |word| word + 1 - REGISTER_WORDS);
        let mut reader = Reader {
            module,
            positions,
            handlings: SecondaryMap::new(),
            most_results: REGISTER_WORDS + most_extra,
            most_extra,
            is_address_taken: SecondaryMap::new(),
            node_count: THREAD_RESULT.index() + 1,
        };
        services.iter().for_each(|service| reader.handlings[service.symbol] = Some(service.handling));
        for address in module.globals.data.values().flat_map(|block| &block.addresses) {
            reader.is_address_taken[address.symbol] = true;
        }
        let mut procedures: Vec<_> = module.functions.iter().zip(analyses).map(|(f, a)| reader.read(f, a)).collect();
        let has_callers = has_callers(&procedures);
        for (procedure, has_callers) in procedures.iter_mut().zip(has_callers) {
            let symbol = procedure.function.symbol;
            procedure.is_address_taken = reader.is_address_taken[symbol];
            procedure.is_root = module.globals.symbols[symbol].exported || !has_callers;
        }
        Program { globals: &module.globals, procedures, thread_result: THREAD_RESULT, node_count: reader.node_count }
    }
}

/// For each procedure, whether a call from outside its cycle of recursion leads to it.
fn has_callers(procedures: &[Procedure]) -> Vec<bool> {
    let callees = |position: usize| procedures[position].calls().filter_map(Call::entered);
    let mut is_called = vec![false; procedures.len()];
    for members in graph::components(procedures.len(), callees).iter().rev() {
        let is_entered = members.iter().any(|&member| is_called[member]);
        members.iter().flat_map(|&member| callees(member)).for_each(|callee| is_called[callee] = true);
        members.iter().for_each(|&member| is_called[member] = is_entered);
    }
    is_called
}

impl<'a> Reader<'a> {
    fn fresh(&mut self, count: usize) -> Vec<Node> {
        self.node_count += count;
        (self.node_count - count..self.node_count).map(Node::new).collect()
    }

    fn read(&mut self, function: &'a Function, analysis: &'a Analysis) -> Procedure<'a> {
        let first = self.node_count;
        self.node_count += function.values.len();
        let mut procedure = Procedure {
            function,
            analysis,
            first,
            params: Vec::new(),
            results: self.fresh(self.most_results),
            escaped: self.fresh(1)[0],
            steps: Vec::new(),
            loop_ends: Vec::new(),
            is_root: false,
            is_address_taken: false,
        };
        let is_cmm = function.convention == Convention::Cmm;
        let extra_params = self.fresh(if is_cmm { self.most_extra } else { 0 });
        procedure.params = procedure.nodes(&function.blocks[function.entry()].params[usize::from(is_cmm)..]);
        procedure.params.extend(&extra_params);

        let mut destinations = SecondaryMap::new();
        analysis.exits.0.iter().for_each(|&(block, destination)| destinations[block] = Some(destination));
        let mut starts = SecondaryMap::<Block, Option<usize>>::new();
        for &block in &analysis.cfg.order {
            starts[block] = Some(procedure.steps.len());
            // What the context block holds. It lasts only as far as the end of the block.
            let mut extra = if block == function.entry() { extra_params.clone() } else { Vec::new() };
            instructions(function, block).for_each(|(inst, _)| self.instruction(&mut procedure, inst, &mut extra));
            self.exit(&mut procedure, block, destinations[block].unwrap_or(Destination::Caller), &extra);
            let end = procedure.steps.len();
            procedure.loop_ends.resize(end + 1, 0);
            let earlier = function.successors(block).filter_map(|successor| starts[successor]);
            earlier.for_each(|start| procedure.loop_ends[start] = end);
        }
        // A return point may follow any jump.
        if function.return_points().next().is_some() {
            procedure.loop_ends[0] = procedure.steps.len();
        }
        procedure
    }

    /// Notes the procedures whose addresses are among these values.
    fn take_addresses(&mut self, function: &Function, values: impl IntoIterator<Item = Value>) {
        for value in values {
            if let ValueDef::Address(symbol, _) = function.values[value] {
                self.is_address_taken[symbol] |= !function.attributes.runtime;
            }
        }
    }

    fn instruction(&mut self, procedure: &mut Procedure, inst: Inst, extra: &mut Vec<Node>) {
        let function = procedure.function;
        let data = &function.insts[inst];
        let (args, results) = (procedure.nodes(&data.args), procedure.nodes(&data.results));
        let copy = |(&from, &to)| Step::Copy { from, to };
        match &data.op {
            Op::Bind { .. } => {}
            Op::Call(info) | Op::XCall(info, _) => {
                let (words, roots) = args[2..].split_at(args.len() - 2 - usize::from(info.roots));
                let (given, moved) = results[1..].split_at(results.len() - 1 - roots.len());
                procedure.steps.extend(roots.iter().zip(moved).chain([(&args[1], &results[0])]).map(copy));
                let words = with_extra(words, extra);
                *extra = self.fresh(if given.len() == REGISTER_WORDS { self.most_extra } else { 0 });
                self.call(procedure, Place::Inst(inst), words, with_extra(given, extra));
            }
            Op::CCall(info) => match info.routine {
                Some(kind) => procedure.steps.push(Step::Call(Call {
                    place: Place::Inst(inst),
                    callee: Callee::Routine(kind),
                    target: args[0],
                    passes_sp: false,
                    args: args[1..].to_vec(),
                    results,
                    span: data.span,
                })),
                None => self.call(procedure, Place::Inst(inst), args[1..].to_vec(), results),
            },
            op => {
                self.take_addresses(function, data.args.iter().copied());
                match extra_word(function, data).map(|word| word - REGISTER_WORDS) {
                    Some(index) if op.is_load() => {
                        procedure.steps.extend(extra.get(index).zip(results.first()).map(copy))
                    }
                    Some(index) => {
                        // The first one begins a new list.
                        extra.resize(index, args[1]);
                        extra.push(args[1]);
                    }
                    None => procedure.steps.push(Step::Inst(inst)),
                }
            }
        }
    }

    fn exit(&mut self, procedure: &mut Procedure, block: Block, destination: Destination, extra: &[Node]) {
        let function = procedure.function;
        let exit = &function.blocks[block].terminator;
        let args = procedure.nodes(&exit.args);
        self.take_addresses(
            function,
            exit.uses().skip(if let Exit::XJump { .. } = exit.exit { args.len() } else { 0 }),
        );
        for edge in &exit.edges {
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                procedure.steps.push(Step::Copy { from: procedure.node(arg), to: procedure.node(param) });
            }
        }
        let words = match exit.exit {
            Exit::Branch { .. } | Exit::Switch => return procedure.steps.push(Step::Branch(block)),
            Exit::Goto | Exit::Enter | Exit::Unreachable => return,
            Exit::XRet { .. } => with_extra(&args[1..], extra),
            Exit::Return => args,
            Exit::XJump { .. } => {
                let results = self.fresh(self.most_results);
                self.call(procedure, Place::Exit(block), with_extra(&args[2..], extra), results.clone());
                results
            }
        };
        procedure.steps.extend(words.iter().zip(&procedure.results).map(|(&from, &to)| Step::Copy { from, to }));
        procedure.steps.push(Step::Leave { block, words, destination });
    }

    /// The position of the procedure that a value names, if the check may look into it from this one.
    fn position(&self, caller: &Function, value: Value) -> Option<usize> {
        let symbol = caller.as_symbol(value)?;
        let position = self.positions[symbol]?;
        let is_hook = caller.attributes.runtime && !self.module.functions[position].attributes.runtime;
        (!is_hook && self.module.globals.symbols[symbol].linkage != Linkage::Weak).then_some(position)
    }

    fn call(&mut self, procedure: &mut Procedure, place: Place, args: Vec<Node>, results: Vec<Node>) {
        let function = procedure.function;
        let (target, passes_sp, span) = match place {
            Place::Inst(inst) => {
                let inst = &function.insts[inst];
                (inst.args[0], inst.op.call_info().is_some(), inst.span)
            }
            Place::Exit(block) => {
                (function.blocks[block].terminator.args[0], true, function.blocks[block].terminator.span)
            }
        };
        let symbol = function.as_symbol(target);
        let handling = symbol.and_then(|symbol| self.handlings[symbol]);
        let target_node = procedure.node(target);
        let mut is_followed = false;
        let callee = match (handling, self.position(function, target), symbol) {
            (Some(handling), ..) if !function.attributes.runtime => {
                let named = args.first().and_then(|&first| self.position(function, procedure.value(first)?));
                if let (Some(start), Some(position), Some(&argument)) = (handling.starts, named, args.get(1)) {
                    is_followed = true;
                    procedure.steps.push(Step::Call(Call {
                        place,
                        callee: Callee::Started { position, is_direct: args.len() == 2 },
                        target: target_node,
                        passes_sp: false,
                        args: vec![argument],
                        results: match start {
                            Start::Call => results.iter().copied().take(1).collect(),
                            Start::Thread => vec![THREAD_RESULT],
                        },
                        span,
                    }));
                }
                Callee::Service { handling, follows: is_followed }
            }
            (_, Some(position), _) => Callee::Named(position),
            (.., Some(symbol)) => {
                let globals = &self.module.globals;
                let is_vouched = globals.constant_time.contains(&globals.symbols[symbol].name);
                Callee::Unseen { is_indirect: false, is_vouched }
            }
            (.., None) => {
                let remarks = &procedure.analysis.facts.remarks;
                let is_vouched = matches!(function.values[target], ValueDef::Result(inst) if remarks.vouches(inst));
                Callee::Unseen { is_indirect: true, is_vouched }
            }
        };
        self.take_addresses(
            function,
            args.iter().skip(usize::from(is_followed)).filter_map(|&arg| procedure.value(arg)),
        );
        procedure.steps.push(Step::Call(Call { place, callee, target: target_node, passes_sp, args, results, span }));
    }
}

/// The words of a transfer: those in registers, and if these are full, those in the context block.
fn with_extra(in_registers: &[Node], extra: &[Node]) -> Vec<Node> {
    [in_registers, if in_registers.len() == REGISTER_WORDS { extra } else { &[] }].concat()
}
