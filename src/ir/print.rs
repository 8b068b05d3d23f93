//! The textual form of the IR, which `--emit` shows and the tests of the passes read back. The format is unstable.
//!
//! ```text
//! section readonly size 8 align 4 {
//!     label table at 0 static
//!     address @f at 4
//!     bytes 07000000
//! }
//!
//! procedure f exported bounded {
//! block0(v0, n.1):
//!     v2 = load8 [n.1 + 4] volatile
//!     xret v0, v2, @table+4
//! }
//! ```
//!
//! Values and blocks are numbered in the order in which they are printed, so two listings differ only where the code
//! does. Immediates are written in place, and a value that stands for a variable carries its name: `n.1`. Left out are
//! source positions, the types of variables, C signatures, frame layouts, and most of a procedure's `Interface`.

use cranelift_entity::SecondaryMap;

use super::{
    Access, Attributes, Block, CallInfo, Convention, DataBlock, DataId, Definition, Edge, Exit, Function, Globals,
    Inlining, InstData, Linkage, Module, Op, SectionKind, Size, Symbol, SymbolInfo, Terminator, Value, ValueDef,
};
use crate::base::Span;

/// A word that is written when a field is true, and that field.
pub type Flag<T> = (&'static str, fn(&mut T) -> &mut bool);

pub const ACCESS_FLAGS: &[Flag<Access>] = &[
    ("volatile", |access| &mut access.volatile),
    ("unaligned", |access| &mut access.unaligned),
    ("secret", |access| &mut access.secret),
    ("public", |access| &mut access.public),
    ("root", |access| &mut access.root),
    ("saved", |access| &mut access.saved),
    ("read_only", |access| &mut access.read_only),
];

pub const PROCEDURE_FLAGS: &[Flag<Attributes>] = &[
    ("bounded", |attributes| &mut attributes.bounded),
    ("runtime", |attributes| &mut attributes.runtime),
    ("secret", |attributes| &mut attributes.secret),
    ("declares-secrets", |attributes| &mut attributes.declares_secrets),
    ("receives-secrets", |attributes| &mut attributes.receives_secrets),
    ("handles-secrets", |attributes| &mut attributes.handles_secrets),
    ("callback", |attributes| &mut attributes.callback),
    ("wipes", |attributes| &mut attributes.wipes),
];

const BYTES_PER_LINE: usize = 32;

/// One line of a listing, with the source that it came from.
pub struct Line {
    pub text: String,
    pub span: Span,
}

/// All the data and procedures of a module.
pub fn module(module: &Module) -> String {
    let globals = &module.globals;
    let mut labels: SecondaryMap<DataId, String> = SecondaryMap::new();
    for info in globals.symbols.values() {
        if let Definition::Data { block, offset } = info.definition {
            labels[block] += &format!("    label {} at {offset}{}\n", info.name, visibility(info));
        }
    }
    let data = globals.data.iter().filter(|(_, data)| data.size > 0);
    let sections = data.map(|(id, data)| section(data, &labels[id], globals));
    sections.chain(module.functions.iter().map(|own| function(own, globals))).collect::<Vec<_>>().join("\n")
}

fn section(data: &DataBlock, labels: &str, globals: &Globals) -> String {
    let DataBlock { section, size, align, .. } = data;
    let mut text = format!("section {} size {size} align {align} {{\n{labels}", section_name(section));
    for word in &data.addresses {
        text += &format!("    address {} at {}\n", address(globals, word.symbol, word.offset), word.at);
    }
    for line in data.bytes.chunks(BYTES_PER_LINE) {
        text += &format!("    bytes {}\n", line.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    }
    text + "}\n"
}

pub fn section_name(section: &SectionKind) -> String {
    match section {
        SectionKind::Named(name) => format!("\"{name}\""),
        standard => format!("{standard:?}").to_lowercase(),
    }
}

fn visibility(info: &SymbolInfo) -> String {
    let linkage = match info.linkage {
        Linkage::Global => "",
        Linkage::Local => " static",
        Linkage::Weak => " weak",
    };
    format!("{linkage}{}", if info.exported { " exported" } else { "" })
}

fn address(globals: &Globals, symbol: Symbol, offset: i32) -> String {
    let name = &globals.symbols[symbol].name;
    if offset == 0 { format!("@{name}") } else { format!("@{name}{offset:+}") }
}

/// A word and a value, each after a space; or nothing.
fn optional(word: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map(|value| format!(" {word} {value}")).unwrap_or_default()
}

fn flags<T>(table: &[Flag<T>], mut holder: T) -> String {
    table.iter().filter(|(_, field)| *field(&mut holder)).map(|(word, _)| format!(" {word}")).collect()
}

pub fn function(function: &Function, globals: &Globals) -> String {
    lines(function, globals).into_iter().map(|line| line.text + "\n").collect()
}

pub fn lines(function: &Function, globals: &Globals) -> Vec<Line> {
    let printer = Printer::new(function, globals);
    let mut lines = vec![Line { text: heading(function, globals), span: function.span }];
    for &block in &function.cfg().order {
        let data = &function.blocks[block];
        let arrival = optional("at", function.arrivals[block].and_then(|arrival| arrival.offset));
        lines.push(Line { text: format!("{}{arrival}:", printer.target(block, &data.params)), span: Span::default() });
        for inst in function.body(block) {
            lines.push(Line { text: format!("    {}", printer.inst(inst)), span: inst.span });
        }
        lines.push(Line { text: format!("    {}", printer.terminator(&data.terminator)), span: data.terminator.span });
    }
    lines.push(Line { text: "}".to_owned(), span: Span::default() });
    lines
}

fn heading(function: &Function, globals: &Globals) -> String {
    let symbol = &globals.symbols[function.symbol];
    let convention = match function.convention {
        Convention::Cmm => "",
        Convention::Leaf => " leaf",
        Convention::C(_) => " foreign",
    };
    let inlining = match function.attributes.inlining {
        Inlining::Default => "",
        Inlining::Always => " inline",
        Inlining::Never => " noinline",
    };
    let flags = flags(PROCEDURE_FLAGS, function.attributes);
    let need = optional("needs", function.interface.stack_need);
    let detached = if function.interface.is_detached { " detached" } else { "" };
    format!("procedure {}{}{convention}{inlining}{flags}{detached}{need} {{", symbol.name, visibility(symbol))
}

/// A value, as the procedure's listing spells it.
pub fn value(function: &Function, globals: &Globals, value: Value) -> String {
    Printer::new(function, globals).value(value)
}

struct Printer<'a> {
    function: &'a Function,
    globals: &'a Globals,
    block_numbers: SecondaryMap<Block, usize>,
    value_numbers: SecondaryMap<Value, Option<usize>>,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function, globals: &'a Globals) -> Self {
        let (mut block_numbers, mut value_numbers) = (SecondaryMap::new(), SecondaryMap::new());
        let mut numbers = 0..;
        for (number, &block) in function.cfg().order.iter().enumerate() {
            block_numbers[block] = number;
            for value in function.definitions(block) {
                value_numbers[value] = numbers.next();
            }
        }
        Self { function, globals, block_numbers, value_numbers }
    }

    fn value(&self, value: Value) -> String {
        let Function { values, value_names, variables, .. } = self.function;
        match values[value] {
            ValueDef::Const(word) if (word as i32).unsigned_abs() < 4096 => (word as i32).to_string(),
            ValueDef::Const(word) => format!("{word:#x}"),
            ValueDef::Address(symbol, offset) => address(self.globals, symbol, offset),
            ValueDef::Label(block) => format!("&{}", self.target(block, &[])),
            ValueDef::Undefined => "undefined".to_owned(),
            ValueDef::Result(_) | ValueDef::Param(_) => match (self.value_numbers[value], value_names[value]) {
                (Some(number), Some(variable)) => format!("{}.{number}", as_word(&variables[variable].name)),
                (Some(number), None) => format!("v{number}"),
                (None, _) => format!("missing.{value}"),
            },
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

    /// The verifier prints faulty code too, so this and `access` count on no operand being there.
    fn call(&self, args: &[Value], info: CallInfo) -> String {
        let (callee, rest) = args.split_at(args.len().min(1));
        let bounded = if info.bounded { " bounded" } else { "" };
        let onward = optional("onward", info.onward.map(|onward| address(self.globals, onward, 0)));
        let entries = |table| self.globals.tables[table].iter().map(|&entry| address(self.globals, entry, 0));
        let table =
            optional("among", info.table.map(|table| format!("[{}]", Vec::from_iter(entries(table)).join(", "))));
        let roots = optional("roots", (info.roots > 0).then_some(info.roots));
        format!("{}({}){bounded}{onward}{table}{roots}", self.values(callee), self.values(rest))
    }

    fn access(&self, args: &[Value], access: Access) -> String {
        let (base, stored) = args.split_at(args.len().min(1));
        let sign = if access.offset < 0 { "-" } else { "+" };
        let offset = optional(sign, (access.offset != 0).then_some(access.offset.unsigned_abs()));
        let comma = if stored.is_empty() { "" } else { ", " };
        format!("[{}{offset}]{comma}{}{}", self.values(base), self.values(stored), flags(ACCESS_FLAGS, access))
    }

    fn inst(&self, InstData { op, args, results, exact, .. }: &InstData) -> String {
        let operands = match op {
            _ if let Some(access) = op.access() => self.access(args, access),
            Op::XCall(info, Some(map)) => format!("{} frame {} {:?}", self.call(args, *info), map.words, map.roots),
            _ if op.is_call() => self.call(args, op.call_info().unwrap_or_default()),
            Op::Bind { variable, .. } => {
                format!("{}, {}", as_word(&self.function.variables[*variable].name), self.values(args))
            }
            _ => self.values(args),
        };
        let equals = if results.is_empty() { "" } else { " = " };
        let exact = if *exact { "exact " } else { "" };
        format!("{}{equals}{exact}{} {operands}", self.values(results), mnemonic(op)).trim_end().to_owned()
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
            Exit::XJump { info, linked } => format!("xjump {}{}", self.call(&terminator.args, info), link(linked)),
            Exit::Return => format!("return {args}").trim_end().to_owned(),
            Exit::Enter => format!("enter {edges}"),
            Exit::Unreachable => "unreachable".to_owned(),
        }
    }
}

/// A variable's name with none of the marks that end a word here. It may be `a[1]`, `&s` or `f(...)`.
fn as_word(name: &str) -> String {
    name.replace('[', ".").replace('&', "$").replace("(...)", "$").replace(']', "")
}

/// The name of an operation: that of its variant, with whatever tells it from the others of that variant.
pub fn mnemonic(op: &Op) -> String {
    let sign = |signed: bool| if signed { "s" } else { "u" };
    let bits = |size: Size| if size == Size::Word { String::new() } else { (8 * size.bytes()).to_string() };
    let name = match op {
        Op::Binary(op) => format!("{op:?}"),
        Op::Intrinsic(intrinsic) => {
            let (row, modifiers) = (intrinsic.row(), intrinsic.modifiers());
            let width = if modifiers.bits == 0 { String::new() } else { format!(".{}", modifiers.bits) };
            let shift = modifiers.shift.map_or(String::new(), |(shift, count)| format!(".{shift:?}{count}"));
            row.name.map_or_else(|| format!("{intrinsic:?}"), String::from) + &width + &shift
        }
        Op::Unary(op) => format!("{op:?}"),
        Op::Compare(comparison) => format!("{comparison:?}"),
        Op::System(op) => format!("{op:?}"),
        Op::MulWide { signed } => format!("mulwide{}", sign(*signed)),
        Op::MulAccumulate { signed } => format!("mulaccumulate{}", sign(*signed)),
        Op::Float(op, precision) => format!("f{}.{op:?}", 32 * precision.words()),
        Op::Atomic(op, size) => format!("atomic{}.{op:?}", 8 * size.bytes()),
        Op::Load(access) => format!("load{}", bits(access.size)),
        Op::Store(access) => format!("store{}", bits(access.size)),
        Op::XLoad(access) => format!("xload{}", bits(access.size)),
        Op::XStore(access) => format!("xstore{}", bits(access.size)),
        Op::Call(_) => "call".into(),
        Op::XCall(..) => "xcall".into(),
        Op::CCall(call) => call.routine.map_or("ccall".into(), |routine| format!("ccall.{routine:?}")),
        Op::Bind { word, .. } => if *word == 0 { "bind" } else { "bind.high" }.into(),
        other => format!("{other:?}"),
    };
    name.to_lowercase().replace('(', ".").replace(')', "")
}
