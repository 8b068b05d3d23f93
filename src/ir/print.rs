//! The textual form of the IR, as `--emit` shows it. The format is unstable.
//!
//! Values and blocks are numbered in the order in which they are printed, so two listings differ only where the code
//! does. Immediates are written in place, and a value that stands for a variable carries its name: `n.3`.

use cranelift_entity::SecondaryMap;

use super::cfg::Cfg;
use super::{
    Access, Block, CallInfo, Convention, DataId, Definition, Edge, Exit, Function, Globals, InstData, Module, Op, Size,
    Terminator, Value, ValueDef,
};
use crate::base::source::Span;

/// One line of a listing, with the source that it came from.
pub struct Line {
    pub text: String,
    pub span: Span,
}

/// All the data and procedures of a module.
pub fn module(module: &Module) -> String {
    let mut labels: SecondaryMap<DataId, Vec<String>> = SecondaryMap::new();
    for info in module.globals.symbols.values() {
        if let Definition::Data { block, offset } = info.definition {
            labels[block].push(format!("{} at {offset}", info.name));
        }
    }
    let mut text = String::new();
    for (id, data) in module.globals.data.iter().filter(|(_, data)| data.size > 0) {
        text += &format!("{id}: {} bytes of {:?}; {}\n", data.size, data.section, labels[id].join(", "));
    }
    for procedure in &module.functions {
        if !text.is_empty() {
            text.push('\n');
        }
        text += &function(procedure, &module.globals);
    }
    text
}

pub fn function(function: &Function, globals: &Globals) -> String {
    lines(function, globals).into_iter().map(|line| line.text + "\n").collect()
}

pub fn lines(function: &Function, globals: &Globals) -> Vec<Line> {
    let order = Cfg::new(function).order;
    let printer = Printer::new(function, globals, &order);
    let convention = match function.convention {
        Convention::Cmm => "",
        Convention::Leaf => "leaf ",
        Convention::C(_) => "foreign \"C\" ",
    };
    let mut lines = vec![Line { text: format!("{convention}{} {{", function.name), span: function.span }];
    for block in order {
        let data = &function.blocks[block];
        lines.push(Line { text: format!("{}:", printer.target(block, &data.params)), span: Span::default() });
        for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
            lines.push(Line { text: format!("    {}", printer.inst(inst)), span: inst.span });
        }
        lines.push(Line { text: format!("    {}", printer.terminator(&data.terminator)), span: data.terminator.span });
    }
    lines.push(Line { text: "}".to_owned(), span: Span::default() });
    lines
}

/// A value, as the procedure's listing spells it.
pub fn value(function: &Function, globals: &Globals, value: Value) -> String {
    Printer::new(function, globals, &Cfg::new(function).order).value(value)
}

struct Printer<'a> {
    function: &'a Function,
    globals: &'a Globals,
    block_numbers: SecondaryMap<Block, usize>,
    value_numbers: SecondaryMap<Value, Option<usize>>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function, globals: &'a Globals, order: &[Block]) -> Self {
        let mut printer =
            Self { function, globals, block_numbers: SecondaryMap::new(), value_numbers: SecondaryMap::new() };
        let mut numbers = 0..;
        for (number, &block) in order.iter().enumerate() {
            printer.block_numbers[block] = number;
            let data = &function.blocks[block];
            for &value in data.params.iter().chain(data.insts.iter().flat_map(|&inst| &function.insts[inst].results)) {
                printer.value_numbers[value] = numbers.next();
            }
        }
        printer
    }

    fn value(&self, value: Value) -> String {
        match self.function.values[value] {
            ValueDef::Const(word) if (word as i32).unsigned_abs() < 4096 => (word as i32).to_string(),
            ValueDef::Const(word) => format!("{word:#x}"),
            ValueDef::Address(symbol, 0) => format!("@{}", self.globals.symbols[symbol].name),
            ValueDef::Address(symbol, offset) => format!("@{}{offset:+}", self.globals.symbols[symbol].name),
            ValueDef::Label(block) => format!("&{}", self.target(block, &[])),
            ValueDef::Undefined => "undefined".to_owned(),
            ValueDef::Result(_) | ValueDef::Param(_) => {
                match (self.value_numbers[value], self.function.value_names[value]) {
                    (Some(number), Some(variable)) => format!("{}.{number}", self.function.variables[variable].name),
                    (Some(number), None) => format!("v{number}"),
                    (None, _) => format!("missing.{value}"),
                }
            }
        }
    }

    fn values(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn target(&self, block: Block, values: &[Value]) -> String {
        let name = format!("block{}", self.block_numbers[block]);
        if values.is_empty() { name } else { format!("{name}({})", self.values(values)) }
    }

    fn edges(&self, edges: &[Edge]) -> String {
        edges.iter().map(|edge| self.target(edge.target, &edge.args)).collect::<Vec<_>>().join(", ")
    }

    fn call(&self, name: &str, args: &[Value], info: CallInfo) -> String {
        let (callee, rest) = args.split_at(args.len().min(1));
        let mut text = format!("{name} {}({})", self.values(callee), self.values(rest));
        if info.bounded {
            text += " bounded";
        }
        if let Some(onward) = info.onward {
            text += &format!(" onward @{}", self.globals.symbols[onward].name);
        }
        if info.roots > 0 {
            text += &format!(" roots {}", info.roots);
        }
        text
    }

    fn access(&self, name: &str, access: Access, args: &[Value]) -> String {
        let (address, stored) = args.split_at(args.len().min(1));
        let mut text = name.to_owned();
        if access.size != Size::Word {
            text += &(8 * access.size.bytes()).to_string();
        }
        text += &match access.offset {
            0 => format!(" [{}]", self.values(address)),
            offset => format!(" [{}{offset:+}]", self.values(address)),
        };
        if !stored.is_empty() {
            text += &format!(", {}", self.values(stored));
        }
        let flags = [
            (access.volatile, " volatile"),
            (access.unaligned, " unaligned"),
            (access.secret, " secret"),
            (access.root, " root"),
        ];
        text.extend(flags.into_iter().filter(|(set, _)| *set).map(|(_, word)| word));
        text
    }

    fn inst(&self, inst: &InstData) -> String {
        let args = &inst.args;
        let operation = match &inst.op {
            Op::Load(access) => self.access("load", *access, args),
            Op::Store(access) => self.access("store", *access, args),
            Op::XLoad(access) => self.access("xload", *access, args),
            Op::XStore(access) => self.access("xstore", *access, args),
            Op::Call(info) => self.call("call", args, *info),
            Op::XCall(info, None) => self.call("xcall", args, *info),
            Op::XCall(info, Some(map)) => {
                format!("{} frame {} {:?}", self.call("xcall", args, *info), map.words, map.roots)
            }
            Op::LeafCall => self.call("leafcall", args, CallInfo::default()),
            Op::CCall(_) => self.call("ccall", args, CallInfo::default()),
            Op::Bind { variable, word } => {
                let half = if *word == 0 { "" } else { ".high" };
                format!("bind {}{half}, {}", self.function.variables[*variable].name, self.values(args))
            }
            op => format!("{} {}", mnemonic(op), self.values(args)).trim_end().to_owned(),
        };
        let exact = if inst.exact { " exact" } else { "" };
        match inst.results.is_empty() {
            true => format!("{operation}{exact}"),
            false => format!("{} = {operation}{exact}", self.values(&inst.results)),
        }
    }

    fn terminator(&self, terminator: &Terminator) -> String {
        let (args, edges) = (self.values(&terminator.args), self.edges(&terminator.edges));
        let link = |linked| if linked { " linked" } else { "" };
        match terminator.exit {
            Exit::Goto => format!("goto {edges}"),
            Exit::Branch { likely: None } => format!("branch {args}, {edges}"),
            Exit::Branch { likely: Some(true) } => format!("branch {args} likely, {edges}"),
            Exit::Branch { likely: Some(false) } => format!("branch {args} unlikely, {edges}"),
            Exit::Switch => format!("switch {args}, {edges}"),
            Exit::XRet { linked } => format!("xret {args}{}", link(linked)),
            Exit::XJump { info, linked } => self.call("xjump", &terminator.args, info) + link(linked),
            Exit::Return => format!("return {args}").trim_end().to_owned(),
            Exit::Enter => format!("enter {edges}"),
            Exit::Unreachable => "unreachable".to_owned(),
        }
    }
}

/// The name of an operation that is written as its name and a list of operands.
fn mnemonic(op: &Op) -> String {
    let sign = |signed: bool| if signed { "s" } else { "u" };
    match op {
        Op::Binary(op) => format!("{op:?}"),
        Op::Intrinsic(intrinsic) => intrinsic.row().name.into(),
        Op::Unary(op) => format!("{op:?}"),
        Op::Compare(comparison) => format!("{comparison:?}"),
        Op::System(op) => format!("{op:?}"),
        Op::MulWide { signed } => format!("mulwide{}", sign(*signed)),
        Op::MulAccumulate { signed } => format!("mulaccumulate{}", sign(*signed)),
        Op::Float(op, precision) => format!("f{}.{op:?}", 32 * precision.words()),
        Op::Atomic(op, size) => format!("atomic{}.{op:?}", 8 * size.bytes()),
        other => format!("{other:?}"),
    }
    .to_lowercase()
}
