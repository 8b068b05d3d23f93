//! Writes programs as Cmm.

use crate::operations::float;
use crate::program::*;
use crate::run::Case;
use std::collections::BTreeSet;
use std::fmt::Write;

/// One source file that runs each program in turn and prints a line for it.
pub fn source(cases: &[Case]) -> String {
    let (mut text, mut main) = (include_str!("harness.cmm").to_owned(), String::new());
    for (index, Case { program, output }) in cases.iter().enumerate() {
        let prefix = format!("p{index}_");
        let entry = program.procedures.len() - 1;
        let mut wanted = BTreeSet::from([entry]);
        let mut indirect = BTreeSet::new();
        // Callees come first, so each procedure is known to be wanted before its turn.
        for (number, procedure) in program.procedures.iter().enumerate().rev() {
            if wanted.contains(&number) {
                let mut printer =
                    Printer { procedure, prefix: &prefix, uses: Uses::default(), state: State::default() };
                text += &printer.whole(number, number == entry);
                wanted.extend(printer.uses.callees);
                indirect.extend(printer.uses.indirect);
            }
        }
        for number in indirect {
            _ = writeln!(text, "section \"data\" {{ {prefix}{number}_address: W_ {prefix}{number}; }}");
        }
        let (seed, traps, parks) = (program.seed as u32, u8::from(program.traps_division), u8::from(output == PARKED));
        _ = writeln!(main, "  call run({index}, {prefix}{entry}, {seed}, {traps}, {parks});");
    }
    format!("{text}\nmain() {{\n{main}}}\n")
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
    callees: BTreeSet<usize>,
    indirect: BTreeSet<usize>,
}

#[derive(Default)]
struct State {
    text: String,
    indent: usize,
    return_points: usize,
    is_reserving: bool,
    /// Bytes by which Sp is lowered for the xcall being printed.
    call_frame: u64,
}

fn type_name(ty: Type) -> String {
    match ty {
        Type::Float(bits) => format!("float{bits}"),
        Type::Integer(32) | Type::Pointer => "W_".into(),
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
        let Procedure { modifier, is_c, variables, parameter_count, slot_count, body, results } = self.procedure;
        for _ in 0..2 {
            self.state = State::default();
            let mut parameters: Vec<_> = (0..*parameter_count).map(|parameter| self.declaration(parameter)).collect();
            parameters.extend(is_entry.then(|| "W_ unused".into()));
            let convention = if *is_c { "foreign \"C\" " } else { "" };
            self.line(format!("\n{modifier}{convention}{}{index}({}) {{", self.prefix, parameters.join(", ")));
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
                return self.call(*style, *callee, arguments, slots, results);
            }
            Statement::Prim { name, bits, arguments, results } => {
                let width = if *bits == 0 { String::new() } else { bits.to_string() };
                let kind = if matches!(*name, "fabs" | "sqrt") { "f" } else { "" };
                let call = format!("{}prim %{name}{width}{kind}({});", self.receivers(results), self.list(arguments));
                // Only the sign of the result is specified.
                if *name == "memcmp" { format!("{call} v{0} = %gt(v{0}, 0) - %lt(v{0}, 0);", results[0]) } else { call }
            }
            Statement::Frame { style: FrameStyle::Reserve, bytes, body } => {
                self.state.is_reserving = true;
                self.block(&format!("W_ reserved; reserve {} = reserved", bytes / 4), body);
                self.state.is_reserving = false;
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

    fn call(&mut self, style: CallStyle, callee: usize, arguments: &[Expr], slots: &[Var], results: &[Var]) {
        self.uses.callees.insert(callee);
        let mut target = format!("{}{callee}", self.prefix);
        if style.is_indirect {
            self.uses.indirect.insert(callee);
            target = format!("(W_[{target}_address])");
        }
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
            (Kind::Frame, _) if self.state.is_reserving => "reserved".into(),
            (Kind::Frame, _) if self.state.call_frame == 0 => "Sp".into(),
            (Kind::Frame, _) => format!("(Sp + {})", self.state.call_frame),
            (Kind::Load(access), operands) => self.memory(ty, access, "%acquire ", &operands[0]),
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
