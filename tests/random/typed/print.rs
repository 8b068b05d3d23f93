//! Writes typed programs as Cmm. Only what the entry leads to is written, so a shrunk program is short.

use super::program::*;
use crate::run::Case;
use std::collections::BTreeSet;

/// One source file that runs each program in a thread of its own.
pub fn source(cases: &[Case<Program>]) -> String {
    let (mut text, mut main) = (include_str!("harness.cmm").to_owned(), String::new());
    for (index, Case { program, .. }) in cases.iter().enumerate() {
        let mut printer = Printer::new(program, format!("p{index}_"));
        text += &printer.whole();
        main += &format!("  run({}{});\n", printer.prefix, program.procedures.len() - 1);
    }
    format!("{text}\nmain() {{\n  gc_init(16384);\n{main}}}\n")
}

/// Whether each local that the program names is declared.
pub fn declares_its_locals(program: &Program) -> bool {
    let mut printer = Printer::new(program, String::new());
    printer.whole();
    let is_local = |variable: &&Var| program.variables[**variable].class.is_local();
    printer.variables.iter().filter(is_local).all(|variable| printer.declared.contains(variable))
}

struct Printer<'a> {
    program: &'a Program,
    prefix: String,
    // What the text so far has named.
    procedures: BTreeSet<usize>,
    structures: BTreeSet<usize>,
    variables: BTreeSet<Var>,
    declared: BTreeSet<Var>,
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, prefix: String) -> Self {
        let [procedures, structures, variables, declared] = Default::default();
        Self { program, prefix, procedures, structures, variables, declared }
    }

    /// Each definition names only earlier ones, so they are written from the last, which also tests that order is free.
    fn whole(&mut self) -> String {
        let (program, mut text) = (self.program, String::new());
        self.procedures.insert(program.procedures.len() - 1);
        for index in (0..program.procedures.len()).rev() {
            if self.procedures.contains(&index) {
                text += &self.procedure(index);
            }
        }
        text.extend(self.definitions(None));
        for (index, structure) in program.structures.iter().enumerate().skip(1).rev() {
            if self.structures.contains(&index) {
                let volatile = |is_volatile| if is_volatile { "volatile " } else { "" };
                text += &format!("{}struct {}S{index} {{", volatile(structure.is_volatile), self.prefix);
                for (field, ty) in structure.fields.iter().enumerate() {
                    let declared = self.declarator(ty, format!("f{field}"));
                    text += &format!(" {}{declared};", volatile(structure.volatile_field == Some(field)));
                }
                text += " };\n";
            }
        }
        text
    }

    /// The constants and the variables in data of a procedure or of the top level, the last first.
    fn definitions(&mut self, home: Option<usize>) -> Vec<String> {
        let mut lines = vec![];
        for (index, variable) in self.program.variables.iter().enumerate().rev() {
            if variable.home != home || variable.class.is_local() || !self.variables.contains(&index) {
                continue;
            }
            let initial = variable.initial.as_ref().map_or(String::new(), |it| format!(" = {}", self.expr(it)));
            let name = self.name(index);
            lines.push(match variable.class {
                Class::UntypedConst => format!("const {name}{initial};\n"),
                Class::Enumerator if index % 2 == 0 => format!("enum {{ {name}{initial} }};\n"),
                Class::Enumerator => format!("enum {{ {name}_before{initial} - 1, {name} }};\n"),
                Class::Static => format!("static {}{initial};\n", self.declaration(index)),
                Class::Global => format!("global {}{initial};\n", self.declaration(index)),
                _ => format!("const {}{initial};\n", self.declaration(index)),
            });
        }
        lines
    }

    fn procedure(&mut self, index: usize) -> String {
        let Procedure { modifiers, convention, parameters, result_types, declares_results, body, results } =
            &self.program.procedures[index];
        let parameters = Vec::from_iter(parameters.iter().map(|&parameter| self.declaration(parameter))).join(", ");
        let types = Vec::from_iter(result_types.iter().map(|ty| self.declarator(ty, String::new())));
        let declared = match &types[..] {
            _ if !declares_results => String::new(),
            [only] => format!(" -> {only}"),
            types => format!(" -> ({})", types.join(", ")),
        };
        let body = self.statements(body) + &format!("return ({});", self.list(results));
        let body = indented(&(self.definitions(Some(index)).into_iter().rev().collect::<String>() + &body));
        let foreign = if *convention == Convention::C { "foreign \"C\" " } else { "" };
        format!("\n{modifiers}{foreign}{}{index}({parameters}){declared} {{\n{body}}}\n", self.prefix)
    }

    fn name(&mut self, variable: Var) -> String {
        self.variables.insert(variable);
        let prefix = if self.program.variables[variable].home.is_none() { &self.prefix } else { "" };
        format!("{prefix}v{variable}")
    }

    fn declaration(&mut self, variable: Var) -> String {
        self.declared.insert(variable);
        let name = self.name(variable);
        self.declarator(&self.program.variables[variable].ty, name)
    }

    fn declarator(&mut self, ty: &Type, name: String) -> String {
        let base = match ty {
            Type::Array(element, length) => return self.declarator(element, format!("{name}[{length}]")),
            Type::Pointer(target, _) => return self.declarator(target, format!("*{name}")),
            Type::Gc => return format!("gc Node *{name}"),
            Type::Integer { bits, is_signed: true } => format!("int{bits}"),
            Type::Integer { bits: 32, .. } | Type::Code => "W_".into(),
            Type::Integer { bits, .. } => format!("bits{bits}"),
            Type::Float(bits) => format!("float{bits}"),
            Type::Struct(0) => "Node".into(),
            Type::Struct(index) => {
                self.structures.insert(*index);
                format!("{}S{index}", self.prefix)
            }
        };
        format!("{base} {name}").trim_end().into()
    }

    fn type_name(&mut self, ty: &Type) -> String {
        self.declarator(ty, String::new())
    }

    fn statements(&mut self, statements: &[Statement]) -> String {
        statements.iter().map(|statement| self.statement(statement) + "\n").collect()
    }

    fn block(&mut self, statements: &[Statement]) -> String {
        format!("{{\n{}}}", indented(&self.statements(statements)))
    }

    fn statement(&mut self, statement: &Statement) -> String {
        match statement {
            Statement::Declare(variable, Expr { kind: Kind::Unset, .. }) => self.declaration(*variable) + ";",
            Statement::Declare(variable, value) => {
                let word = if self.program.variables[*variable].class == Class::ConstLocal { "const " } else { "" };
                format!("{word}{} = {};", self.declaration(*variable), self.expr(value))
            }
            Statement::Assign(place, sign, value) => {
                format!("{} {}= {};", self.expr(place), sign.unwrap_or(""), self.expr(value))
            }
            Statement::Call(word, call, places) => {
                let receivers = if places.is_empty() { String::new() } else { format!("({}) = ", self.list(places)) };
                let call = match &call.operands[..] {
                    [callee, arguments @ ..] if !word.is_empty() && callee.kind == Kind::Read => {
                        format!("({})({})", self.expr(callee), self.list(arguments))
                    }
                    _ => self.expr(call),
                };
                format!("{receivers}{};", format!("{word} {call}").trim_start())
            }
            Statement::If(condition, then, otherwise) => {
                let text = format!("if ({}) {}", self.expr(condition), self.block(then));
                if otherwise.is_empty() { text } else { format!("{text} else {}", self.block(otherwise)) }
            }
            Statement::Switch(value, arms) => {
                let mut text = format!("switch ({}) {{\n", self.expr(value));
                for (case, body) in arms {
                    let head = case.as_ref().map_or("default".into(), |case| format!("case {}", self.expr(case)));
                    text += &indented(&format!("{head}: {}", self.block(body)));
                }
                text + "}"
            }
            Statement::For { is_inline, counter, start, condition, step, body } => format!(
                "{}for ({} = {}; {}; {} += {}) {}",
                if *is_inline { "inline " } else { "" },
                self.declaration(*counter),
                self.expr(start),
                self.expr(condition),
                self.name(*counter),
                self.expr(step),
                self.block(body)
            ),
            Statement::Break => "break;".into(),
            Statement::Continue => "continue;".into(),
            Statement::Label(label) => format!("label{label}:"),
            Statement::Goto(label) => format!("goto label{label};"),
            Statement::Return(values) => format!("return ({});", self.list(values)),
            Statement::Print(items) => {
                let format: String = items.iter().map(|item| if item.0 { "{:x}," } else { "{}," }).collect();
                format!("print(\"{format}\", {});", self.list(items.iter().map(|item| &item.1)))
            }
            Statement::Reserve(variable, value, body) => {
                self.declared.insert(*variable);
                let (name, ty) = (self.name(*variable), self.type_name(&self.program.variables[*variable].ty));
                let body = indented(&format!("*{name} = {};\n{}", self.expr(value), self.statements(body)));
                format!("{ty} *{name};\nreserve (sizeof({ty}) + 3) / 4 = {name} {{\n{body}}}")
            }
            Statement::Save(variable, body) => {
                let name = self.name(*variable);
                format!("Sp = Sp - 8; Sp[4] = {name}; {} {name} = Sp[4]; Sp = Sp + 8;", self.block(body))
            }
        }
    }

    fn list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        Vec::from_iter(exprs.into_iter().map(|expr| self.expr(expr))).join(", ")
    }

    /// An expression, in parentheses if it has an operator at its top.
    fn operand(&mut self, expr: &Expr) -> String {
        let mut top = expr;
        while matches!(top.kind, Kind::Read | Kind::Decay | Kind::Untyped | Kind::Implicit) {
            top = &top.operands[0];
        }
        let text = self.expr(expr);
        let has_operator = matches!(top.kind, Kind::Infix(_) | Kind::Marked(_) | Kind::Target | Kind::Cast)
            || text.starts_with(['-', '~', '!', '&', '*']);
        if has_operator { format!("({text})") } else { text }
    }

    fn expr(&mut self, expr: &Expr) -> String {
        let ty = &expr.ty;
        match (&expr.kind, &expr.operands[..]) {
            (Kind::Variable(variable), _) if self.program.variables[*variable].class == Class::Reserved => {
                format!("{}[0]", self.name(*variable))
            }
            // A table is written after the procedures, too late to say which of them are needed.
            (Kind::Variable(table), _) if *ty.inner() == Type::Code => {
                self.list(&self.program.variables[*table].initial);
                self.name(*table)
            }
            (Kind::Variable(variable), _) => self.name(*variable),
            (Kind::Field(field), [whole]) if whole.kind == Kind::Target && field % 4 != 3 => {
                format!("{}->f{field}", self.operand(&whole.operands[0]))
            }
            (Kind::Field(field), [whole]) => format!("{}.f{field}", self.operand(whole)),
            (Kind::Element, [array, index]) => format!("{}[{}]", self.operand(array), self.expr(index)),
            (Kind::Target, [pointer]) => format!("*{}", self.operand(pointer)),
            (Kind::Raw, [pointer, bytes]) => {
                format!("{}[W_({}) + {}]", self.type_name(ty), self.expr(pointer), self.operand(bytes))
            }
            (Kind::Marked(word), [place]) => match self.expr(place) {
                // With the word before it, this would be a `%op`.
                text if text.starts_with('(') => text,
                text => format!("{word} {text}"),
            },
            (Kind::Literal(bits), _) => match digits(ty, *bits) {
                Some(digits) => format!("{digits}::{}", self.type_name(ty)),
                None => format!("%w2f_bitcast({bits:#x}::bits{})", ty.bits()),
            },
            (Kind::Untyped, [Expr { kind: Kind::Literal(bits), .. }]) if let Some(digits) = digits(ty, *bits) => digits,
            (Kind::Sizeof(ty), _) => format!("sizeof({})", self.type_name(ty)),
            (Kind::SizeofPlace, [place]) => format!("sizeof({})", self.expr(place)),
            (Kind::Offsetof(whole, path), _) => {
                let (mut ty, mut text) = (whole, String::new());
                for &part in path {
                    text += &selector(ty, part);
                    ty = self.program.parts(ty)[part].1;
                }
                format!("offsetof({}, {})", self.type_name(whole), &text[1..])
            }
            (Kind::Address, [place]) => format!("&{}", self.operand(place)),
            (Kind::Cast, [value]) => format!("({}) W_({})", self.type_name(ty), self.expr(value)),
            (Kind::Convert, [value]) => format!("{}({})", self.type_name(ty), self.expr(value)),
            (Kind::Infix(sign), [left, right]) => format!("{} {sign} {}", self.operand(left), self.operand(right)),
            (Kind::Prefix(sign), [value]) if matches!(value.kind, Kind::Literal(_)) => {
                format!("{sign}({})", self.expr(value))
            }
            (Kind::Prefix(sign), [value]) => format!("{sign}{}", self.operand(value)),
            (Kind::Named(name @ ("sx" | "zx" | "lobits")), values) => {
                format!("%{name}{}({})", ty.bits(), self.list(values))
            }
            (Kind::Named(name), values) => format!("%{name}({})", self.list(values)),
            (Kind::Procedure(index), _) => {
                self.procedures.insert(*index);
                format!("{}{index}", self.prefix)
            }
            (Kind::Call, [callee, arguments @ ..]) => format!("{}({})", self.expr(callee), self.list(arguments)),
            (Kind::Make, arguments) => format!("make({})", self.list(arguments)),
            (Kind::Descend(depth), _) => format!("descend({depth})"),
            (Kind::List(_), []) => "{ 0 }".into(),
            (Kind::List(positions), values) => {
                let (mut items, mut next) = (vec![], 0);
                for (&position, value) in positions.iter().zip(values) {
                    let designator = if position == next { String::new() } else { selector(ty, position) + " = " };
                    items.push(designator + &self.expr(value));
                    next = position + 1;
                }
                format!("{{ {} }}", items.join(", "))
            }
            (_, operands) => self.expr(&operands[0]),
        }
    }
}

fn selector(whole: &Type, part: usize) -> String {
    if let Type::Array(..) = whole { format!("[{part}]") } else { format!(".f{part}") }
}

/// A number as a literal, unless it is a float that has none.
fn digits(ty: &Type, bits: u64) -> Option<String> {
    match ty {
        Type::Float(32) => {
            f32::from_bits(bits as u32).is_finite().then(|| format!("{:?}", f32::from_bits(bits as u32)))
        }
        Type::Float(_) => f64::from_bits(bits).is_finite().then(|| format!("{:?}", f64::from_bits(bits))),
        _ => Some(ty.number(bits).to_string()),
    }
}
