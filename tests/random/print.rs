//! Writes programs as Cmm.

use crate::operations::{float, formula};
use crate::program::*;
use crate::run::Case;
use std::collections::BTreeSet;
use std::fmt::Write;

/// One source file that runs each program in turn and prints a line for it.
pub fn source(cases: &[Case<Program>]) -> String {
    let (mut text, mut main) = (include_str!("harness.cmm").to_owned(), String::new());
    for (index, Case { program, output }) in cases.iter().enumerate() {
        let prefix = format!("p{index}_");
        text += &whole_program(program, &prefix);
        let mut entry = format!("{prefix}{}", program.procedures.len() - 1);
        if program.start == Start::CEntry {
            _ = writeln!(text, "foreign \"C\" {prefix}entry() {{ (W_ result) = call {entry}(0); return (result); }}");
            entry = prefix + "entry";
        }
        let (seed, traps, parks) = (program.seed as u32, u8::from(program.traps_division), u8::from(output == PARKED));
        _ = writeln!(main, "  call run({index}, {entry}, {}, {seed}, {traps}, {parks});", program.start as u8);
    }
    format!("{text}\nmain() {{\n{main}}}\n")
}

/// The procedures and blocks that the entry leads to.
fn whole_program(program: &Program, prefix: &str) -> String {
    let entry = program.procedures.len() - 1;
    let printer = |procedure| Printer { procedure, prefix, uses: Uses::default(), state: State::default() };
    let (mut text, mut wanted, mut seen) = (String::new(), vec![Symbol::Procedure(entry)], BTreeSet::new());
    while let Some(symbol) = wanted.pop() {
        if !seen.insert(symbol) {
            continue;
        }
        let mut printer =
            printer(&program.procedures[if let Symbol::Procedure(index) = symbol { index } else { entry }]);
        match symbol {
            Symbol::Procedure(index) => {
                let is_in_ram = (program.seed + index as u64).is_multiple_of(8);
                text += if is_in_ram { "\nsection \".ramfunc\"" } else { "" };
                text += &printer.whole(index, index == entry);
            }
            Symbol::AddressOf(index) => {
                _ = writeln!(text, "section \"data\" {{ {prefix}{index}_address: W_ {prefix}{index}; }}");
            }
            Symbol::Data { block, .. } => program.blocks[block].items.iter().for_each(|item| _ = printer.bare(item)),
        }
        wanted.extend(printer.uses.symbols);
    }
    for (index, block) in program.blocks.iter().enumerate() {
        let is_labelled = |item| seen.contains(&Symbol::Data { block: index, item });
        if (0..=block.items.len()).any(is_labelled) {
            text += &printer(&program.procedures[entry]).section(block, index, is_labelled);
        }
    }
    text
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Symbol {
    Procedure(usize),
    /// A word that holds a procedure's address.
    AddressOf(usize),
    Data {
        block: usize,
        item: usize,
    },
}

struct Printer<'a> {
    procedure: &'a Procedure,
    prefix: &'a str,
    uses: Uses,
    state: State,
}

/// What a procedure mentions. A first printing finds it, and a second leaves out all else.
#[derive(Default)]
struct Uses {
    variables: BTreeSet<Var>,
    labels: BTreeSet<usize>,
    symbols: BTreeSet<Symbol>,
}

#[derive(Default)]
struct State {
    text: String,
    indent: usize,
    return_points: usize,
    open_reserves: usize,
    /// Bytes by which Sp is lowered for the xcall being printed.
    call_frame: u64,
}

fn type_name(ty: Type) -> String {
    match ty {
        Type::Float(bits) => format!("float{bits}"),
        Type::Integer(32) | Type::Pointer | Type::Code => "W_".into(),
        Type::Integer(bits) => format!("bits{bits}"),
    }
}

fn infix(name: &str) -> Option<&'static str> {
    Some(match name {
        "add" | "fadd" => "+",
        "sub" | "fsub" => "-",
        "mul" | "fmul" => "*",
        "divu" | "fquot" => "/",
        "modu" => "%",
        "and" => "&",
        "or" => "|",
        "xor" => "^",
        "shl" => "<<",
        "shrl" => ">>",
        "eq" | "feq" => "==",
        "ne" | "fne" => "!=",
        "ltu" | "flt" => "<",
        "leu" | "fle" => "<=",
        "gtu" | "fgt" => ">",
        "geu" | "fge" => ">=",
        "&&" => "&&",
        "||" => "||",
        _ => return None,
    })
}

fn number(bits: u64) -> String {
    if bits < 1024 { bits.to_string() } else { format!("{bits:#x}") }
}

impl Printer<'_> {
    fn whole(&mut self, index: usize, is_entry: bool) -> String {
        let Procedure { modifiers, is_c, variables, parameter_count, slot_count, body, results } = self.procedure;
        for _ in 0..2 {
            self.state = State::default();
            let mut parameters: Vec<_> = (0..*parameter_count).map(|parameter| self.declaration(parameter)).collect();
            parameters.extend(is_entry.then(|| "W_ unused".into()));
            let modifiers: String = modifiers.iter().map(|modifier| format!("{modifier} ")).collect();
            let convention = if *is_c { "foreign \"C\" " } else { "" };
            self.line(format!("\n{modifiers}{convention}{}{index}({}) {{", self.prefix, parameters.join(", ")));
            self.state.indent = 1;
            for variable in self.uses.variables.clone().split_off(&(parameter_count + slot_count)) {
                let initial = self.bare(&variables[variable].initial);
                self.line(format!("{} = {initial};", self.declaration(variable)));
            }
            body.iter().for_each(|statement| self.statement(statement));
            self.statement(&Statement::Return(results.clone()));
        }
        std::mem::take(&mut self.state.text) + "}\n"
    }

    fn section(&mut self, block: &Block, index: usize, is_labelled: impl Fn(usize) -> bool) -> String {
        let mut text = format!("section \"{}\" {{", block.section);
        for item in 0..=block.items.len() {
            if is_labelled(item) {
                _ = write!(text, " {}{}:", if block.is_static { "static " } else { "" }, self.bare(&data(index, item)));
            }
            match block.items.get(item) {
                Some(item) if block.section == "bss" => _ = write!(text, " {};", type_name(item.ty)),
                Some(item) => _ = write!(text, " {} {};", type_name(item.ty), self.bare(item)),
                None => {}
            }
        }
        text + " }\n"
    }

    fn variable_type(&self, variable: Var) -> String {
        let variable = &self.procedure.variables[variable];
        if variable.is_gcptr { "gcptr".into() } else { type_name(variable.ty) }
    }

    fn declaration(&self, variable: Var) -> String {
        format!("{} v{variable}", self.variable_type(variable))
    }

    fn line(&mut self, line: impl AsRef<str>) {
        _ = writeln!(self.state.text, "{}{}", "  ".repeat(self.state.indent), line.as_ref());
    }

    /// Prints `head {`, then the statements, and then the closing brace.
    fn block(&mut self, head: &str, statements: &[Statement]) {
        self.line(format!("{head} {{"));
        self.state.indent += 1;
        statements.iter().for_each(|statement| self.statement(statement));
        self.state.indent -= 1;
        self.line("}");
    }

    fn statement(&mut self, statement: &Statement) {
        let line = match statement {
            Statement::Assign(..) => self.assignment(statement) + ";",
            Statement::Store { ty, access, address, value } => {
                format!("{} = {};", self.memory(*ty, *access, "%release ", address), self.bare(value))
            }
            Statement::If { condition, likely, then, otherwise } => {
                let hint = likely.map_or("", |likely| if likely { " (likely: True)" } else { " (likely: False)" });
                let head = format!("if ({}){hint}", self.bare(condition));
                self.block(&head, then);
                if !otherwise.is_empty() {
                    self.block("else", otherwise);
                }
                return;
            }
            Statement::Switch { value, highest, arms, default } => {
                let range = highest.map_or(String::new(), |highest| format!("[0..{highest}] "));
                let head = format!("switch {range}({}) {{", self.bare(value));
                self.line(head);
                for (cases, body) in arms {
                    let cases: Vec<_> = cases.iter().map(|&case| number(case)).collect();
                    self.block(&format!("case {}:", cases.join(", ")), body);
                }
                default.iter().for_each(|body| self.block("default:", body));
                "}".into()
            }
            Statement::Loop { condition, step, body } => {
                let condition = self.bare(condition);
                let step = step.iter().map(|assignment| self.assignment(assignment)).collect::<Vec<_>>().join(", ");
                let head = if step.is_empty() {
                    format!("while ({condition})")
                } else {
                    format!("for (; {condition}; {step})")
                };
                return self.block(&head, body);
            }
            Statement::Break => "break;".into(),
            Statement::Continue => "continue;".into(),
            Statement::Label(label) if self.uses.labels.contains(label) => format!("label{label}:"),
            Statement::Label(_) => return,
            Statement::Goto(label) => {
                self.uses.labels.insert(*label);
                format!("goto label{label};")
            }
            Statement::Return(values) => format!("return ({});", self.list(values)),
            Statement::Call { style, callee, arguments, slots, results } => {
                return self.call(*style, callee, arguments, slots, results);
            }
            Statement::Prim { name, bits, arguments, results } => {
                let width = if *bits == 0 { String::new() } else { bits.to_string() };
                let kind = if matches!(*name, "fabs" | "sqrt") { "f" } else { "" };
                let call = format!("{}prim %{name}{width}{kind}({});", self.receivers(results), self.list(arguments));
                // Only the sign of the result is specified.
                if *name == "memcmp" { format!("{call} v{0} = %gt(v{0}, 0) - %lt(v{0}, 0);", results[0]) } else { call }
            }
            Statement::Frame { style: FrameStyle::Reserve, bytes, body } => {
                let name = format!("reserved{}", self.state.open_reserves);
                self.state.open_reserves += 1;
                self.block(&format!("W_ {name}; reserve {} = {name}", bytes / 4), body);
                self.state.open_reserves -= 1;
                return;
            }
            Statement::Frame { style, bytes, body } => {
                let size = match style {
                    FrameStyle::Dynamic(variable) => format!("({bytes} + ({} & 0x1fc))", self.variable(*variable)),
                    _ => bytes.to_string(),
                };
                self.block(&format!("Sp = Sp - {size};"), body);
                format!("Sp = Sp + {size};")
            }
            Statement::Descend(depth) => format!("call descend({depth});"),
        };
        self.line(line);
    }

    fn assignment(&mut self, statement: &Statement) -> String {
        let Statement::Assign(variable, value) = statement else { unreachable!("a step only assigns") };
        format!("{} = {}", self.variable(*variable), self.bare(value))
    }

    fn receivers(&mut self, results: &[Var]) -> String {
        let names: Vec<_> = results.iter().map(|&result| self.variable(result)).collect();
        if names.is_empty() { String::new() } else { format!("({}) = ", names.join(", ")) }
    }

    fn call(&mut self, style: CallStyle, callee: &Expr, arguments: &[Expr], slots: &[Var], results: &[Var]) {
        let name = self.bare(callee);
        let target = match callee.kind {
            Kind::Procedure(index) if style.is_indirect => {
                self.uses.symbols.insert(Symbol::AddressOf(index));
                format!("(W_[{name}_address])")
            }
            Kind::Procedure(_) => name,
            _ => format!("({name})"),
        };
        let receivers = self.receivers(results);
        let keyword = match style.transfer {
            Transfer::Call => "call",
            Transfer::Jump => "jump",
            Transfer::C => "ccall",
            Transfer::XCall | Transfer::ReturnPoint => {
                return self.xcall(style.transfer, &target, arguments, slots, results);
            }
        };
        let line = format!("{receivers}{keyword} {target}({});", self.list(arguments));
        self.line(line);
    }

    /// The frame holds the return address, the callee's slots, and then every other variable.
    fn xcall(&mut self, transfer: Transfer, target: &str, arguments: &[Expr], slots: &[Var], results: &[Var]) {
        self.uses.variables.extend(slots);
        let others =
            self.uses.variables.iter().filter(|variable| !slots.contains(variable) && !results.contains(variable));
        let (mut bytes, mut saves, mut restores) = (4, String::new(), String::new());
        for &variable in slots.iter().chain(others) {
            let place = format!("{}[Sp + {bytes}]", self.variable_type(variable));
            _ = write!(saves, " {place} = v{variable};");
            _ = write!(restores, "v{variable} = {place}; ");
            bytes += 4 * u64::from(self.procedure.variables[variable].ty.words());
        }
        self.line(format!("Sp = Sp - {bytes};{saves}"));
        self.state.call_frame = bytes;
        let arguments = self.list(arguments);
        self.state.call_frame = 0;
        if transfer == Transfer::XCall {
            let line = format!("{}xcall {target}({arguments});", self.receivers(results));
            self.line(line);
        } else {
            self.state.return_points += 1;
            let label = format!("back{}", self.state.return_points);
            self.line(format!("Sp[0] = {label}; jump {target}({arguments}); {label}:"));
            let mut register = 1;
            for &result in results {
                let ty = self.procedure.variables[result].ty;
                let bits = match ty.bits() {
                    64 => format!("%zx64(R{register}) | %zx64(R{}) << 32", register + 1),
                    bits => format!("%lobits{bits}(R{register})"),
                };
                let value = if matches!(ty, Type::Float(_)) { format!("%w2f_bitcast({bits})") } else { bits };
                self.line(format!("v{result} = {value};"));
                register += ty.words();
            }
        }
        self.line(format!("{restores}Sp = Sp + {bytes};"));
    }

    fn variable(&mut self, variable: Var) -> String {
        match variable.checked_sub(self.procedure.parameter_count).filter(|&slot| slot < self.procedure.slot_count) {
            Some(slot) => format!("Sp[{}]", 4 + 4 * slot as u64 + self.state.call_frame),
            None => {
                self.uses.variables.insert(variable);
                format!("v{variable}")
            }
        }
    }

    fn memory(&mut self, ty: Type, access: Access, atomic_order: &str, address: &Expr) -> String {
        let (order, mark) = match access {
            Access::Plain => ("", ""),
            Access::Unaligned => ("", "^"),
            Access::Volatile => ("%volatile ", ""),
            Access::Atomic => (atomic_order, ""),
        };
        format!("{order}{}{mark}[{}]", type_name(ty), self.bare(address))
    }

    fn list(&mut self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.bare(expr)).collect::<Vec<_>>().join(", ")
    }

    /// An expression without parentheses around it.
    fn bare(&mut self, expr: &Expr) -> String {
        let (ty, bits) = (expr.ty, expr.ty.bits());
        match (expr.kind, &expr.operands[..]) {
            (Kind::Constant(0), _) if ty == Type::Pointer => "arena".into(),
            (Kind::Constant(offset), _) if ty == Type::Pointer => format!("(arena + {offset})"),
            (Kind::Constant(value), _) if ty == Type::Float(bits) => match float(value, ty) {
                real if real.is_finite() && real.is_sign_positive() => format!("{real:?}::float{bits}"),
                _ => format!("%w2f_bitcast({value:#x}::bits{bits})"),
            },
            (Kind::Constant(value), _) => format!("{}::{}", number(value), type_name(ty)),
            (Kind::Variable(variable), _) => self.variable(variable),
            (Kind::Frame(depth), _) if self.state.open_reserves > 0 => format!("reserved{depth}"),
            (Kind::Frame(_), _) if self.state.call_frame == 0 => "Sp".into(),
            (Kind::Frame(_), _) => format!("(Sp + {})", self.state.call_frame),
            (Kind::Data { block, item }, _) => {
                self.uses.symbols.insert(Symbol::Data { block, item });
                format!("{}block{block}_{item}", self.prefix)
            }
            (Kind::Procedure(index), _) => {
                self.uses.symbols.insert(Symbol::Procedure(index));
                format!("{}{index}", self.prefix)
            }
            (Kind::Load(access), operands) => self.memory(ty, access, "%acquire ", &operands[0]),
            (Kind::Operation(name), operands) if let Some(formula) = formula(name) => {
                let operands: Vec<String> = operands.iter().map(|operand| self.operand(operand)).collect();
                format!("bits{bits}({})", formula.spelled(&operands))
            }
            (Kind::Operation("!"), [operand]) => format!("!({})", self.bare(operand)),
            (Kind::Operation(name), [left, right]) if let Some(sign) = infix(name) => {
                let right = match (right.kind, right.ty) {
                    (Kind::Constant(value), Type::Integer(_)) => number(value),
                    _ => self.operand(right),
                };
                format!("{} {sign} {right}", self.operand(left))
            }
            (Kind::Operation(name @ ("zx" | "sx" | "lobits" | "f2f" | "i2f" | "f2i")), operands) => {
                format!("%{name}{bits}({})", self.list(operands))
            }
            (Kind::Operation(name), operands) => format!("%{name}({})", self.list(operands)),
        }
    }

    fn operand(&mut self, expr: &Expr) -> String {
        let is_infix = matches!(expr.kind, Kind::Operation(name) if infix(name).is_some());
        if is_infix { format!("({})", self.bare(expr)) } else { self.bare(expr) }
    }
}
