//! Reads the text that `print` writes, so that a pass can be tested on a small file of its own.
//!
//! Values and blocks may have any names, and `//` begins a comment. A value is defined above its uses. One that is not
//! `v` and a number stands for a variable. All that C takes or gives counts as plain words.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::print::{ACCESS_FLAGS, Flag, PROCEDURE_FLAGS, mnemonic, section_name};
use super::test_operands::arithmetic;
use super::*;
use crate::base::{Scalar, Span, Type};
use crate::target::abi::{CSignature, CType};

type Parsed<T> = Result<T, String>;

/// An error begins with its line's number. The module is not verified.
pub fn module(text: &str) -> Parsed<Module> {
    let mut parser = Parser { lines: text.lines(), number: 0, rest: "", globals: Globals::default() };
    let functions = parser.items().map_err(|fault| format!("line {}: {fault}", parser.number))?;
    Ok(Module { globals: parser.globals, functions })
}

/// Each operation by its mnemonic, with defaults for what its operands say.
static OPERATIONS: LazyLock<FxHashMap<String, Op>> = LazyLock::new(|| {
    use AtomicOp as A;
    use RoutineKind as R;
    use SystemOp::*;
    let mut ops: Vec<Op> = arithmetic().into_iter().map(|signature| signature.op).collect();
    let widths = Intrinsic::all()
        .flat_map(|plain| plain.row().takes.range().unwrap_or(0..=0).map(move |it| plain.with_constant(it)));
    ops.extend(widths.map(Op::Intrinsic));
    ops.extend([Op::Context, Op::EntryStack, Op::SetSp, Op::InStack, Op::ReturnAddress, Op::StackCheck]);
    ops.extend([Op::Call(CallInfo::default()), Op::XCall(CallInfo::default(), None), Op::LeafCall]);
    ops.extend([Wfi, Wfe, Sev, Dmb, Dsb, Isb, Nop, Breakpoint, Semihost].map(Op::System));
    ops.extend([MaskInterrupts, UnmaskInterrupts, PushContext, PopContext].map(Op::System));
    ops.extend((0..=u8::MAX).flat_map(|number| [ReadSpecial(number), WriteSpecial(number)]).map(Op::System));
    ops.extend([SpMove::Down, SpMove::Up, SpMove::Reserve].map(Op::Claim));
    ops.extend([0, 1].map(|word| Op::Bind { variable: Variable::from_u32(0), word }));
    for routine in
        [R::Arithmetic, R::Division, R::Copy, R::Move, R::Fill, R::Compare].map(Some).into_iter().chain([None])
    {
        ops.push(Op::CCall(Box::new(CCallInfo::new(signature(0, 0), routine))));
    }
    for size in [Size::Byte, Size::Half, Size::Word, Size::Double] {
        ops.extend([Op::Load, Op::Store, Op::XLoad, Op::XStore].map(|op| op(Access::new(size, 0))));
        let atomics = [A::Add, A::Sub, A::And, A::Nand, A::Or, A::Xor, A::Exchange, A::CompareExchange];
        ops.extend(atomics.map(|op| Op::Atomic(op, size)));
    }
    ops.into_iter().map(|op| (mnemonic(&op), op)).collect()
});

fn signature(arguments: usize, results: usize) -> CSignature {
    CSignature::new(&vec![CType::Word; arguments], &vec![CType::Word; results], false)
}

fn number<T: TryFrom<i64>>(word: &str) -> Parsed<T> {
    let number = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i64::from_str_radix(digits, 16));
    number.ok().and_then(|number| number.try_into().ok()).ok_or_else(|| format!("`{word}` is not a number that fits"))
}

/// The procedure that is being read, and the names in it.
struct Body<'a> {
    function: Function,
    values: FxHashMap<&'a str, Value>,
    blocks: FxHashMap<&'a str, Block>,
}

impl<'a> Body<'a> {
    fn block(&mut self, name: &'a str) -> Block {
        let is_first = self.blocks.is_empty();
        let add = || if is_first { self.function.root } else { self.function.add_block() };
        *self.blocks.entry(name).or_insert_with(add)
    }

    fn variable(&mut self, name: &str) -> Variable {
        let variables = &mut self.function.variables;
        let known = variables.keys().find(|&variable| variables[variable].name == name);
        let (ty, span) = (Scalar::Bits32, Span::default());
        known.unwrap_or_else(|| {
            let variable = variables.push(VariableInfo { name: name.into(), ty, is_parameter: false, span });
            let (name, ty, storage) = (name.into(), Type::WORD.into(), Storage::Pieces(vec![(0, variable)]));
            self.function.declared.push(DeclaredVariable { name, ty, is_parameter: false, span, storage });
            variable
        })
    }

    fn define(&mut self, name: &'a str, value: Value) -> Parsed<()> {
        let is_temporary = name.strip_prefix('v').is_some_and(|digits| digits.parse::<u32>().is_ok());
        if !is_temporary {
            let variable = self.variable(name.rsplit_once('.').map_or(name, |(variable, _)| variable));
            self.function.value_names[value] = Some(variable);
        }
        self.values.insert(name, value).map_or(Ok(()), |_| Err(format!("`{name}` is defined twice")))
    }
}

struct Parser<'a> {
    lines: std::str::Lines<'a>,
    /// The current line, and what is left of it.
    number: usize,
    rest: &'a str,
    globals: Globals,
}

impl<'a> Parser<'a> {
    /// Goes on to the next line that holds anything, and gives whether there is one.
    fn next_line(&mut self) -> Parsed<bool> {
        if !self.rest.is_empty() {
            return Err(format!("`{}` is left over", self.rest));
        }
        while self.rest.is_empty() {
            let Some(line) = self.lines.next() else { return Ok(false) };
            self.number += 1;
            self.rest = line.split_once("//").map_or(line, |(code, _)| code).trim();
        }
        Ok(true)
    }

    /// The same inside braces, where it gives false at the closing one.
    fn next_inner_line(&mut self) -> Parsed<bool> {
        if self.next_line()? { Ok(!self.eat("}")) } else { Err("`}` is missing".into()) }
    }

    /// The next word or mark, which is empty at the line's end.
    fn peek(&self) -> &'a str {
        let end = self.rest.find(|c: char| c.is_whitespace() || ",()[]=:&".contains(c));
        &self.rest[..end.map_or(self.rest.len(), |end| end.max(1))]
    }

    fn eat(&mut self, word: &str) -> bool {
        let is_next = self.peek() == word;
        if is_next {
            self.rest = self.rest[word.len()..].trim_start();
        }
        is_next
    }

    fn expect(&mut self, word: &str) -> Parsed<()> {
        if self.eat(word) { Ok(()) } else { Err(format!("expected `{word}`, found `{}`", self.peek())) }
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let word = self.peek();
        if !word.is_empty() && self.eat(word) { Ok(word) } else { Err("the line ends too soon".into()) }
    }

    fn number_after<T: TryFrom<i64>>(&mut self, word: &str) -> Parsed<T> {
        self.expect(word)?;
        number(self.word()?)
    }

    fn optional<T: TryFrom<i64>>(&mut self, word: &str) -> Parsed<Option<T>> {
        (self.peek() == word).then(|| self.number_after(word)).transpose()
    }

    fn choice<T, const N: usize>(&mut self, choices: [(&str, T); N]) -> Option<T> {
        choices.into_iter().find(|(word, _)| self.eat(word)).map(|(_, meaning)| meaning)
    }

    fn flags<T>(&mut self, table: &[Flag<T>], holder: &mut T) {
        table.iter().for_each(|(word, field)| *field(holder) = self.eat(word));
    }

    /// Items with commas between them, perhaps none.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while if items.is_empty() { !matches!(self.peek(), "" | ")" | "]") } else { self.eat(",") } {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The same in brackets, which may be missing too.
    fn enclosed<T>(&mut self, [open, close]: [&str; 2], item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if !self.eat(open) {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect(close).map(|()| items)
    }

    fn items(&mut self) -> Parsed<Vec<Function>> {
        let mut functions = Vec::new();
        while self.next_line()? {
            if self.eat("section") {
                self.section()?;
            } else {
                self.expect("procedure")?;
                functions.push(self.procedure()?);
            }
        }
        Ok(functions)
    }

    /// Defines a symbol, and reads how visible it is.
    fn define(&mut self, name: &str, definition: Definition) -> Parsed<Symbol> {
        let linkage = self.choice([("static", Linkage::Local), ("weak", Linkage::Weak)]).unwrap_or(Linkage::Global);
        let (exported, symbol) = (self.eat("exported"), self.globals.find_or_declare(name));
        let info = &mut self.globals.symbols[symbol];
        if info.definition != Definition::External {
            return Err(format!("`{name}` is defined twice"));
        }
        (info.linkage, info.exported, info.definition) = (linkage, exported, definition);
        Ok(symbol)
    }

    fn address(&mut self) -> Parsed<(Symbol, i32)> {
        let word = self.word()?.strip_prefix('@').ok_or("an address begins with `@`")?;
        let (name, offset) = word.find(['+', '-']).map_or((word, "0"), |sign| word.split_at(sign));
        Ok((self.globals.find_or_declare(name), number(offset)?))
    }

    fn section(&mut self) -> Parsed<()> {
        let name = self.word()?;
        let named = SectionKind::Named(name.trim_matches('"').into());
        let kinds = [SectionKind::Data, SectionKind::ReadOnly, SectionKind::Text, SectionKind::Bss, named];
        let section = kinds.into_iter().find(|kind| section_name(kind) == name).ok_or("there is no such section")?;
        let (size, align) = (self.number_after("size")?, self.number_after("align")?);
        let mut data = DataBlock { size, ..DataBlock::new(section, align, vec![], Span::default()) };
        self.expect("{")?;
        while self.next_inner_line()? {
            if self.eat("label") {
                let (name, offset) = (self.word()?, self.number_after("at")?);
                self.define(name, Definition::Data { block: self.globals.data.next_key(), offset })?;
            } else if self.eat("address") {
                let (symbol, offset) = self.address()?;
                data.addresses.push(DataAddress { at: self.number_after("at")?, symbol, offset });
            } else {
                self.expect("bytes")?;
                for digits in self.word()?.as_bytes().chunks(2) {
                    data.bytes.push(number(&format!("0x{}", String::from_utf8_lossy(digits)))?);
                }
            }
        }
        self.globals.data.push(data);
        Ok(())
    }

    fn procedure(&mut self) -> Parsed<Function> {
        let name = self.word()?;
        let symbol = self.define(name, Definition::Procedure)?;
        let convention = self.choice([("leaf", Convention::Leaf), ("foreign", Convention::C(signature(0, 0)))]);
        let mut function = Function::new(symbol, name.into(), Span::default(), convention.unwrap_or(Convention::Cmm));
        let inlining = self.choice([("inline", Inlining::Always), ("noinline", Inlining::Never)]);
        function.attributes.inlining = inlining.unwrap_or_default();
        self.flags(PROCEDURE_FLAGS, &mut function.attributes);
        function.interface.is_detached = self.eat("detached");
        function.interface.stack_need = self.optional("needs")?;
        function.interface.checked_need = function.interface.stack_need.unwrap_or(0);
        self.expect("{")?;

        let mut body = Body { function, values: FxHashMap::default(), blocks: FxHashMap::default() };
        let mut defined = FxHashSet::default();
        while self.next_inner_line()? {
            let name = self.word()?;
            if !defined.insert(name) {
                return Err(format!("`{name}` is defined twice"));
            }
            let block = body.block(name);
            self.block(&mut body, block)?;
        }
        if let Some(name) = body.blocks.keys().filter(|&name| !defined.contains(name)).min() {
            return Err(format!("the procedure has no block `{name}`"));
        }
        let mut function = body.function;
        if let Convention::C(_) = function.convention {
            function.convention = Convention::C(signature(function.blocks[function.entry()].params.len(), 2));
        }
        Ok(function)
    }

    /// From after its name to its terminator.
    fn block(&mut self, body: &mut Body<'a>, block: Block) -> Parsed<()> {
        for name in self.enclosed(["(", ")"], Self::word)? {
            let value = body.function.add_param(block);
            body.define(name, value)?;
        }
        let offset = self.optional("at")?;
        if body.function.return_points().any(|point| point == block) {
            body.function.arrivals[block] = Some(Arrival { offset, frame: None });
        }
        self.expect(":")?;
        while self.next_inner_line()? {
            if let Some(terminator) = self.terminator(body)? {
                body.function.blocks[block].terminator = terminator;
                return Ok(());
            }
            self.inst(body, block)?;
        }
        Err("the block has no terminator".into())
    }

    fn value(&mut self, body: &mut Body<'a>) -> Parsed<Value> {
        let immediate = match self.peek().chars().next() {
            _ if self.eat("undefined") => ValueDef::Undefined,
            _ if self.eat("&") => ValueDef::Label(body.block(self.word()?)),
            Some('@') => self.address().map(|(symbol, offset)| ValueDef::Address(symbol, offset))?,
            Some('-') => ValueDef::Const(number::<i32>(self.word()?)? as u32),
            Some('0'..='9') => ValueDef::Const(number(self.word()?)?),
            _ => {
                let name = self.word()?;
                return body.values.get(name).copied().ok_or_else(|| format!("`{name}` is not defined above"));
            }
        };
        Ok(body.function.immediate(immediate))
    }

    fn values(&mut self, body: &mut Body<'a>) -> Parsed<Vec<Value>> {
        self.list(|parser| parser.value(body))
    }

    fn call(&mut self, body: &mut Body<'a>) -> Parsed<(Vec<Value>, CallInfo)> {
        let mut args = vec![self.value(body)?];
        args.extend(self.enclosed(["(", ")"], |parser| parser.value(body))?);
        let bounded = self.eat("bounded");
        let onward = if self.eat("onward") { Some(self.address()?.0) } else { None };
        let table = if self.eat("among") { Some(self.table()?) } else { None }.into();
        Ok((args, CallInfo { bounded, onward, table, roots: self.optional("roots")?.unwrap_or(0), frame: None }))
    }

    fn table(&mut self) -> Parsed<Table> {
        let entries = self.enclosed(["[", "]"], |parser| Ok(parser.address()?.0))?;
        let known = self.globals.tables.iter().find(|(_, other)| **other == entries).map(|(table, _)| table);
        Ok(known.unwrap_or_else(|| self.globals.tables.push(entries)))
    }

    fn access(&mut self, body: &mut Body<'a>, access: &mut Access) -> Parsed<Vec<Value>> {
        self.expect("[")?;
        let mut args = vec![self.value(body)?];
        let (above, below) = (self.optional::<i32>("+")?, self.optional::<u32>("-")?);
        access.offset = above.unwrap_or(0).wrapping_sub_unsigned(below.unwrap_or(0));
        self.expect("]")?;
        if self.eat(",") {
            args.extend(self.values(body)?);
        }
        self.flags(ACCESS_FLAGS, access);
        Ok(args)
    }

    fn inst(&mut self, body: &mut Body<'a>, block: Block) -> Parsed<()> {
        let results = if self.rest.contains('=') { self.list(Self::word)? } else { Vec::new() };
        if !results.is_empty() {
            self.expect("=")?;
        }
        let (exact, name) = (self.eat("exact"), self.word()?);
        let mut op = OPERATIONS.get(name).ok_or_else(|| format!("there is no operation `{name}`"))?.clone();
        if let Op::Bind { variable, .. } = &mut op {
            *variable = body.variable(self.word()?);
            self.expect(",")?;
        }
        let args = if op.is_call() {
            let (args, info) = self.call(body)?;
            match &mut op {
                Op::Call(own) | Op::XCall(own, _) => *own = info,
                Op::CCall(call) => call.signature = signature(args.len() - 1, results.len()),
                _ => {}
            }
            args
        } else if let Some(access) = op.access_mut() {
            self.access(body, access)?
        } else {
            self.values(body)?
        };
        if let Op::XCall(_, map) = &mut op
            && let Some(words) = self.optional("frame")?
        {
            let roots = self.enclosed(["[", "]"], |parser| number(parser.word()?))?;
            *map = Some(Box::new(FrameMap { words, roots }));
        }
        let inst = body.function.append(block, op, &args, results.len(), Span::default());
        body.function.insts[inst].exact = exact;
        let values = body.function.insts[inst].results.clone();
        results.into_iter().zip(values).try_for_each(|(name, value)| body.define(name, value))
    }

    /// Gives nothing if the line is an instruction.
    fn terminator(&mut self, body: &mut Body<'a>) -> Parsed<Option<Terminator>> {
        let (args, exit) = if self.eat("xjump") {
            let (args, info) = self.call(body)?;
            (args, Exit::XJump { info, linked: self.eat("linked") })
        } else if self.eat("xret") {
            (self.values(body)?, Exit::XRet { linked: self.eat("linked") })
        } else if self.eat("return") {
            (self.values(body)?, Exit::Return)
        } else if self.eat("branch") {
            (vec![self.value(body)?], Exit::Branch { likely: self.choice([("likely", true), ("unlikely", false)]) })
        } else if self.eat("switch") {
            (vec![self.value(body)?], Exit::Switch)
        } else {
            let exits = [("goto", Exit::Goto), ("enter", Exit::Enter), ("unreachable", Exit::Unreachable)];
            let Some(exit) = self.choice(exits) else { return Ok(None) };
            (Vec::new(), exit)
        };
        self.eat(",");
        let edges = self.list(|parser| {
            let target = body.block(parser.word()?);
            Ok(Edge::new(target, &parser.enclosed(["(", ")"], |parser| parser.value(body))?))
        })?;
        Ok(Some(Terminator::new(exit, &args, edges, Span::default())))
    }
}

#[test]
fn bad_text_is_refused_with_its_line() {
    let cases = [
        ("x = frobnicate sp\nxret sp\n}", "line 4: there is no operation `frobnicate`"),
        ("xret sp, x\n}", "line 4: `x` is not defined above"),
        ("sp = add sp, 4", "line 4: `sp` is defined twice"),
        ("xret sp, 0x100000000", "line 4: `0x100000000` is not a number that fits"),
        ("x = load [sp + 4", "line 4: expected `]`, found ``"),
        ("x = add sp,", "line 4: the line ends too soon"),
        ("x = add sp, 4 é", "line 4: `é` is left over"),
        ("goto nowhere\n}", "line 5: the procedure has no block `nowhere`"),
        ("goto start(sp)\nstart:", "line 5: `start` is defined twice"),
        ("dmb\n}", "line 5: the block has no terminator"),
        ("xret sp", "line 4: `}` is missing"),
        ("xret sp\n}\nprocedure f {", "line 6: `f` is defined twice"),
        ("xret sp\n}\nsection heap", "line 6: there is no such section"),
    ];
    for (text, message) in cases {
        assert_eq!(module(&format!("// A comment.\nprocedure f {{\nstart(sp):\n{text}")).err().unwrap(), message);
    }
}
