//! Runs a module in SSA form, as the reference for what the optimiser must keep.
//!
//! The explicit stack is real memory, and a return is a jump to the word at Sp, so programs may build frames and
//! switch stacks as they do on the processor. An xcall's return address stands for a place in the code. A `call`'s also
//! stands for the caller's values, which the back end would keep in the frame. Of the runtime, there are only the
//! printing calls, `exit` and the block routines. What would fault on the processor is noted, and the program goes on.

use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    Access, AtomicOp, BinaryOp, Block, Convention, DataId, Definition, Exit, Function, InstData, Linkage, Module, Op,
    RoutineKind, Symbol, SymbolInfo, SystemOp, Value, ValueDef, eval,
};
use crate::target::abi::RUNTIME_PREFIX;

/// Where things are. Code addresses are only numbers.
const PROCEDURES: u32 = 0x0100_0000;
const RETURN_ADDRESSES: u32 = 0x0200_0000;
const DATA: u32 = 0x2000_0000;
const STACK_TOP: u32 = 0x3000_0000;
const CONTEXT: u32 = 0x3100_0000;
const ENTRY_STACKS: u32 = 0x3200_0000;
/// From here up, only volatile accesses find anything.
pub const DEVICES: u32 = 0xe000_0000;

const UNDEFINED: u32 = 0xdead_beef;
const MOST_STEPS: u64 = 50_000_000;

/// Where the observation of one call is cut short.
const STEPS_OBSERVED: u64 = 1500;
const EVENTS_OBSERVED: usize = 20;

type Words = SmallVec<[u32; 6]>;

#[derive(Debug, PartialEq, Eq)]
pub struct Run {
    pub output: String,
    pub status: u32,
    /// Instructions and exits executed.
    pub steps: u64,
}

/// Runs `main`. An error says what the program did that has no meaning here.
pub fn run(module: &Module) -> Result<Run, String> {
    let mut machine = Machine::new(module);
    let main = module.globals.find("main").ok_or("there is no main")?;
    let status = match machine.call_from_outside(machine.address(main), &[]) {
        Ok(results) => results.first().copied().unwrap_or(0),
        Err(Stop::Exit(status)) => status,
        Err(Stop::Unfinished) => return Err("it does not end".into()),
        Err(Stop::Fault(fault)) => return Err(fault),
    };
    Ok(Run { output: String::from_utf8_lossy(&machine.output).into_owned(), status, steps: machine.steps })
}

/// All that can be seen of one call.
#[derive(Debug)]
pub struct Observation {
    /// The address and the word of each volatile store.
    pub events: Vec<(u32, u32)>,
    /// For each division by zero and each load from nowhere, how many events came before it.
    pub faults: Vec<usize>,
    /// Its results, and then the bytes of the data that is not `static`.
    pub end: Result<(Words, Vec<u8>), Stop>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    Exit(u32),
    Unfinished,
    /// It did something that has no meaning.
    Fault(String),
}

fn fault<T>(text: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Fault(text.into()))
}

/// A procedure on its way: it is before the instruction at `position`.
#[derive(Clone)]
struct Activation<'a> {
    function: &'a Function,
    block: Block,
    position: usize,
    values: SecondaryMap<Value, Option<u32>>,
}

impl<'a> Activation<'a> {
    fn at(function: &'a Function, block: Block, position: usize) -> Self {
        Self { function, block, position, values: SecondaryMap::with_capacity(function.values.len()) }
    }

    fn assign(&mut self, values: &[Value], words: &[u32]) {
        for (index, &value) in values.iter().enumerate() {
            self.values[value] = Some(words.get(index).copied().unwrap_or(UNDEFINED));
        }
    }

    /// What a transfer to it sets: a block's parameters, or the results of the call that it has just made.
    fn receive(mut self, words: &[u32]) -> Self {
        let block = &self.function.blocks[self.block];
        match block.insts[..self.position].last().map(|&call| &self.function.insts[call]) {
            None => self.assign(&block.params, words),
            Some(call) => self.assign(&call.results[..call.results.len() - call.roots().len()], words),
        }
        self
    }
}

enum ReturnAddress<'a> {
    Reusable(Activation<'a>),
    /// A `call`'s, until it is used.
    Once(Option<Activation<'a>>),
    Outside,
}

enum Next<'a> {
    Run(Activation<'a>),
    /// To a code address, with Sp and the words.
    Jump(u32, Words),
    Leave(Words),
}

#[derive(Default)]
pub struct Machine<'a> {
    symbols: &'a [SymbolInfo],
    procedures: SecondaryMap<Symbol, Option<&'a Function>>,
    data: SecondaryMap<DataId, u32>,
    /// The bytes from `DATA` on, as they are and as they were at first.
    data_bytes: Vec<u8>,
    first_data_bytes: Vec<u8>,
    /// Where in those the blocks are that have a label that is not `static`.
    shared_data: Vec<Range<usize>>,
    /// All other bytes.
    memory: FxHashMap<u32, u8>,
    return_addresses: Vec<ReturnAddress<'a>>,
    /// The return address that stands for a place in the code.
    code_addresses: FxHashMap<(Symbol, Block, usize), u32>,
    c_depth: u32,
    output: Vec<u8>,
    events: Vec<(u32, u32)>,
    faults: Vec<usize>,
    steps: u64,
    most_steps: u64,
    most_events: usize,
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module) -> Self {
        let symbols = module.globals.symbols.as_values_slice();
        let mut machine = Self { symbols, most_steps: MOST_STEPS, most_events: usize::MAX, ..Self::default() };
        module.functions.iter().for_each(|function| machine.procedures[function.symbol] = Some(function));
        for (id, block) in &module.globals.data {
            let start = machine.data_bytes.len().next_multiple_of(block.align.max(1) as usize);
            machine.data[id] = DATA + start as u32;
            machine.data_bytes.resize(start + block.size as usize, 0);
            machine.data_bytes[start..][..block.bytes.len()].copy_from_slice(&block.bytes);
        }
        for (id, block) in &module.globals.data {
            for word in &block.addresses {
                let address = machine.address(word.symbol).wrapping_add_signed(word.offset);
                machine.write(machine.data[id] + word.at, 4, address);
            }
        }
        for info in symbols.iter().filter(|info| info.linkage != Linkage::Local) {
            if let Definition::Data { block, .. } = info.definition {
                let start = (machine.data[block] - DATA) as usize;
                machine.shared_data.push(start..start + module.globals.data[block].size as usize);
            }
        }
        machine.first_data_bytes = machine.data_bytes.clone();
        machine
    }

    /// Calls a procedure, with memory as it was at first. One that is not in the module must be a leaf.
    pub fn observe(&mut self, function: &'a Function, words: &[u32]) -> Observation {
        (self.steps, self.most_steps, self.most_events) = (0, STEPS_OBSERVED, EVENTS_OBSERVED);
        self.data_bytes.clone_from(&self.first_data_bytes);
        self.memory.clear();
        self.return_addresses.clear();
        self.code_addresses.clear();
        let results = match function.convention {
            Convention::Cmm => self.call_from_outside(self.address(function.symbol), words),
            _ => self.finish(Next::Run(Activation::at(function, function.entry(), 0).receive(words))),
        };
        let shared = self.shared_data.iter().flat_map(|bytes| &self.data_bytes[bytes.clone()]);
        let end = results.map(|words| (words, shared.copied().collect()));
        Observation { events: std::mem::take(&mut self.events), faults: std::mem::take(&mut self.faults), end }
    }

    pub fn address(&self, symbol: Symbol) -> u32 {
        match self.symbols[symbol.index()].definition {
            Definition::Data { block, offset } => self.data[block] + offset,
            _ => PROCEDURES + 2 * symbol.as_u32() + 1,
        }
    }

    fn read(&self, address: u32, bytes: u32) -> u32 {
        let byte = |at: u32| self.data_bytes.get(at.wrapping_sub(DATA) as usize).or_else(|| self.memory.get(&at));
        (0..bytes).rev().fold(0, |word, index| word << 8 | u32::from(*byte(address.wrapping_add(index)).unwrap_or(&0)))
    }

    fn write(&mut self, address: u32, bytes: u32, word: u32) {
        for (at, byte) in (0..bytes).map(|index| address.wrapping_add(index)).zip(word.to_le_bytes()) {
            match self.data_bytes.get_mut(at.wrapping_sub(DATA) as usize) {
                Some(held) => *held = byte,
                None => _ = self.memory.insert(at, byte),
            }
        }
    }

    fn new_return_address(&mut self, meaning: ReturnAddress<'a>) -> u32 {
        self.return_addresses.push(meaning);
        RETURN_ADDRESSES + 2 * self.return_addresses.len() as u32 - 1
    }

    fn code_address(&mut self, function: &'a Function, block: Block, position: usize) -> u32 {
        let key = (function.symbol, block, position);
        if !self.code_addresses.contains_key(&key) {
            let address = self.new_return_address(ReturnAddress::Reusable(Activation::at(function, block, position)));
            self.code_addresses.insert(key, address);
        }
        self.code_addresses[&key]
    }

    fn words(&mut self, now: &Activation<'a>, values: &[Value]) -> Result<Words, Stop> {
        let word = |&value: &Value| match now.function.values[value] {
            ValueDef::Const(word) => Ok(word),
            ValueDef::Address(symbol, offset) => Ok(self.address(symbol).wrapping_add_signed(offset)),
            ValueDef::Label(block) => Ok(self.code_address(now.function, block, 0)),
            ValueDef::Undefined => Ok(UNDEFINED),
            _ => now.values[value].map_or_else(|| fault(format!("{} lost {value}", now.function.name)), Ok),
        };
        values.iter().map(word).collect()
    }

    fn call_from_outside(&mut self, address: u32, words: &[u32]) -> Result<Words, Stop> {
        let outside = self.new_return_address(ReturnAddress::Outside);
        self.write(STACK_TOP - 4, 4, outside);
        let results = self.finish(Next::Jump(address, [&[STACK_TOP - 4], words].concat().into()))?;
        Ok(results[1..].into())
    }

    fn finish(&mut self, mut next: Next<'a>) -> Result<Words, Stop> {
        loop {
            next = match next {
                Next::Run(activation) => self.run_block(activation)?,
                Next::Jump(address, words) => self.jump(address, words)?,
                Next::Leave(words) => return Ok(words),
            };
        }
    }

    fn symbol_at(&self, address: u32) -> Result<Symbol, Stop> {
        let index = (address.wrapping_sub(PROCEDURES) / 2) as usize;
        if index < self.symbols.len() { Ok(Symbol::new(index)) } else { fault(format!("no code at {address:#x}")) }
    }

    fn jump(&mut self, address: u32, words: Words) -> Result<Next<'a>, Stop> {
        let activation = match self.return_addresses.get_mut((address.wrapping_sub(RETURN_ADDRESSES) / 2) as usize) {
            Some(ReturnAddress::Outside) => return Ok(Next::Leave(words)),
            Some(ReturnAddress::Reusable(activation)) => activation.clone(),
            Some(ReturnAddress::Once(activation)) => {
                let Some(activation) = activation.take() else { return fault("a call returned twice") };
                // The word that held the return address is the frame, and goes with it.
                return Ok(Next::Run(activation.receive(&[&[words[0].wrapping_add(4)], &words[1..]].concat())));
            }
            None => {
                let symbol = self.symbol_at(address)?;
                let Some(function) = self.procedures[symbol] else {
                    self.serve(symbol, words.get(1).copied().unwrap_or(UNDEFINED))?;
                    return Ok(Next::Jump(self.read(words[0], 4), smallvec![words[0]]));
                };
                Activation::at(function, function.entry(), 0)
            }
        };
        Ok(Next::Run(activation.receive(&words)))
    }

    /// Does what a procedure of the runtime would.
    fn serve(&mut self, symbol: Symbol, word: u32) -> Result<(), Stop> {
        let name = &self.symbols[symbol.index()].name;
        let text = match name.trim_start_matches(RUNTIME_PREFIX) {
            "print_str" => (word..).map(|at| self.read(at, 1) as u8).take_while(|&byte| byte != 0).collect(),
            "print_char" => vec![word as u8],
            "print_u32" => word.to_string().into_bytes(),
            "print_i32" => (word as i32).to_string().into_bytes(),
            "print_hex" => format!("{word:08x}").into_bytes(),
            "exit" => return Err(Stop::Exit(word)),
            _ => return fault(format!("`{name}` is not defined")),
        };
        self.output.extend(text);
        Ok(())
    }

    /// Runs up to the next call or the block's end.
    fn run_block(&mut self, mut now: Activation<'a>) -> Result<Next<'a>, Stop> {
        let (function, block) = (now.function, &now.function.blocks[now.block]);
        for inst in block.insts[now.position..].iter().map(|&inst| &function.insts[inst]) {
            now.position += 1;
            if matches!(inst.op, Op::Bind { .. } | Op::Claim(_)) {
                continue;
            }
            self.steps += 1;
            let mut args = self.words(&now, &inst.args)?;
            if inst.cmm_call().is_none() {
                now.assign(&inst.results, &self.operate(inst, &args)?);
                continue;
            }
            let roots: Words = args.drain(args.len() - inst.roots().len()..).collect();
            inst.roots().zip(roots).for_each(|((_, after), word)| now.values[after] = Some(word));
            let return_address = if let Op::Call(_) = inst.op {
                args[1] = args[1].wrapping_sub(4);
                self.new_return_address(ReturnAddress::Once(Some(now)))
            } else {
                self.code_address(function, now.block, now.position)
            };
            self.write(args[1], 4, return_address);
            return Ok(Next::Jump(args.remove(0), args));
        }

        self.steps += 1;
        let mut args = self.words(&now, &block.terminator.args)?;
        let index = match block.terminator.exit {
            _ if self.steps > self.most_steps => return Err(Stop::Unfinished),
            Exit::Goto => 0,
            Exit::Branch { .. } => usize::from(args[0] == 0),
            Exit::Switch => args[0] as usize,
            Exit::XRet { .. } => return Ok(Next::Jump(self.read(args[0], 4), args)),
            Exit::XJump { .. } => return Ok(Next::Jump(args.remove(0), args)),
            Exit::Return => return Ok(Next::Leave(args)),
            Exit::Enter | Exit::Unreachable => usize::MAX,
        };
        let Some(edge) = block.terminator.edges.get(index) else {
            return fault(format!("{} has no way on from {}", function.name, now.block));
        };
        let words = self.words(&now, &edge.args)?;
        (now.block, now.position) = (edge.target, 0);
        Ok(Next::Run(now.receive(&words)))
    }

    /// The results of anything but a Cmm call.
    fn operate(&mut self, inst: &InstData, args: &[u32]) -> Result<Words, Stop> {
        let access = inst.op.access().unwrap_or(Access::word(0));
        let address = |word: usize| args[0].wrapping_add_signed(access.offset).wrapping_add(4 * word as u32);
        let bytes = access.size.bytes().min(4);
        match inst.op {
            Op::AddCarry | Op::SubBorrow if args[2] > 1 => return fault("a carry is neither 0 nor 1"),
            Op::Binary(BinaryOp::DivU | BinaryOp::DivS) if args[1] == 0 => self.faults.push(self.events.len()),
            Op::Load(_) if !access.volatile && address(0) >= DEVICES => self.faults.push(self.events.len()),
            Op::Store(_) if access.volatile && self.events.len() == self.most_events => return Err(Stop::Unfinished),
            Op::Store(_) if access.volatile => self.events.push((address(0), args[1])),
            _ => {}
        }
        if let Some(results) = eval::operation(&inst.op, args) {
            return Ok(results[..].into());
        }
        Ok(match inst.op {
            Op::Load(_) | Op::XLoad(_) => (0..inst.results.len()).map(|word| self.read(address(word), bytes)).collect(),
            Op::Store(_) | Op::XStore(_) => {
                args[1..].iter().enumerate().for_each(|(word, &value)| self.write(address(word), bytes, value));
                Words::new()
            }
            Op::Atomic(op, size) => {
                let previous = self.read(args[0], size.bytes());
                self.write(args[0], size.bytes(), atomic(op, previous, &args[1..]));
                smallvec![previous]
            }
            Op::CCall(ref call) if let Some(result) = self.block_routine(call.routine, &args[1..]) => smallvec![result],
            Op::CCall(_) => self.call_c(args[0], &args[1..])?,
            Op::Context => smallvec![CONTEXT],
            Op::EntryStack => smallvec![ENTRY_STACKS + (self.c_depth << 16)],
            Op::SetSp | Op::InStack | Op::Classify | Op::Declassify => args.into(),
            Op::System(op) if op != SystemOp::Semihost => smallvec![0],
            _ => return fault(format!("{:?} has no meaning here", inst.op)),
        })
    }

    /// Does what C's routine on a block of memory would.
    fn block_routine(&mut self, kind: Option<RoutineKind>, words: &[u32]) -> Option<u32> {
        let &[first, second, length] = words else { return None };
        let block = |start: u32| (0..length).map(|at| self.read(start.wrapping_add(at), 1)).collect::<Vec<_>>();
        let bytes = match kind? {
            RoutineKind::Arithmetic | RoutineKind::Division => return None,
            RoutineKind::Compare => return Some(block(first).cmp(&block(second)) as u32),
            RoutineKind::Copy | RoutineKind::Move => block(second),
            RoutineKind::Fill => vec![second; length as usize],
        };
        (0..).zip(bytes).for_each(|(at, byte)| self.write(first.wrapping_add(at), 1, byte));
        Some(first)
    }

    fn call_c(&mut self, address: u32, words: &[u32]) -> Result<Words, Stop> {
        let symbol = self.symbol_at(address)?;
        let Some(function) = self.procedures[symbol] else {
            return fault(format!("`{}` is not defined", self.symbols[symbol.index()].name));
        };
        self.c_depth += 1;
        let results = self.finish(Next::Run(Activation::at(function, function.entry(), 0).receive(words)));
        self.c_depth -= 1;
        results
    }
}

fn atomic(op: AtomicOp, previous: u32, operands: &[u32]) -> u32 {
    let operand = operands[0];
    match op {
        AtomicOp::Add => previous.wrapping_add(operand),
        AtomicOp::Sub => previous.wrapping_sub(operand),
        AtomicOp::And => previous & operand,
        AtomicOp::Nand => !(previous & operand),
        AtomicOp::Or => previous | operand,
        AtomicOp::Xor => previous ^ operand,
        AtomicOp::Exchange => operand,
        AtomicOp::CompareExchange if previous == operand => operands[1],
        AtomicOp::CompareExchange => previous,
    }
}
