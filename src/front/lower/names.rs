//! Reading and assigning what a name stands for: a variable, a register, a label or a symbol.

use super::arith::{Rvalue, Type};
use super::builtins::{self, Register};
use super::declarations::{Declared, PointerUse};
use super::ghc;
use super::lowerer::{Lowerer, Lowering, Reported, SsaVar};
use super::scope::Namespace;
use crate::base::{Diagnostic, Span};
use crate::front::check::Local;
use crate::front::syntax::ast::Name;
use crate::ir::{Access, Op, SpMove, Value, ValueDef, Variable};
use crate::options::Product;
use crate::target::abi::context;
use crate::target::names;

/// Past this many errors, nobody reads the suggestions, and each takes a search of all names.
const MAX_SUGGESTIONS: usize = 100;

/// Where a name stands, which decides between a label and a symbol that share it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Value,
    /// The whole value that is stored in a slot of the stack.
    StackSlot,
    Callee,
    CFunction,
}

impl<'a> Lowerer<'a, '_> {
    pub fn declared(&self, name: &str) -> Option<Declared> {
        self.declarations.names.get(name).copied()
    }

    pub fn variable(&self, name: &str) -> Option<Variable> {
        if let Declared::Variable(variable) = self.declared(name)? { Some(variable) } else { None }
    }

    pub fn read_name(&mut self, name: &str, position: Position, span: Span) -> Lowering<Rvalue> {
        match self.declared(name) {
            Some(Declared::Variable(variable)) => return Ok(self.read_variable(variable, span)),
            Some(Declared::Label(label)) if self.label_wins(name, position) => return self.label_address(label, span),
            _ => {}
        }
        if let Some(register) = Register::named(name) {
            return self.read_register(register, span).map(Rvalue::word);
        }
        if self.unit.namespace == Namespace::Runtime && name == "Context" {
            return Ok(Rvalue::word(self.context(span)));
        }
        if let Some(error) = ghc::value(name, span)
            && !self.scope.defines(self.unit, name)
        {
            return self.fail(error);
        }
        if let Some(word) = self.scope.constant(self.unit, name) {
            return Ok(Rvalue::word(self.function.constant(word)));
        }
        let must_be_defined = self.scope.options.product == Product::Image && self.unit.namespace == Namespace::Program;
        let symbol = match self.scope.look_up(self.unit, name, position == Position::CFunction) {
            Some(symbol) => symbol,
            None if !must_be_defined || names::DEFINED.contains(&name) => self.scope.declare_external(name, span),
            None => return Err(self.undefined_name(name, position, span)),
        };
        Ok(Rvalue::word(self.address_of(symbol)))
    }

    /// To GHC a label is never a value, so there a name that is also a symbol's means the symbol.
    fn label_wins(&self, name: &str, position: Position) -> bool {
        match position {
            Position::StackSlot => true,
            Position::Value => !self.scope.defines(self.unit, name),
            Position::Callee => !self.scope.defines(self.unit, name) && builtins::service(name).is_none(),
            Position::CFunction => false,
        }
    }

    fn undefined_name(&mut self, name: &str, position: Position, span: Span) -> Reported {
        if self.scope.is_partial || self.undeclared.contains(name) {
            return Reported;
        }
        let error = Diagnostic::error(span, format!("nothing defines `{name}`"));
        let visible = || self.declarations.names.keys().copied().chain(self.scope.visible_names(self.unit));
        let error = if let Some(hidden) = self.scope.hidden_definition(name) {
            error.related(hidden, "this one is `static`, so only its own file sees it")
        } else if position == Position::CFunction && builtins::service(name).is_some() {
            error.help(format!("the runtime's `{name}` is a Cmm procedure: write `call {name}(...)`"))
        } else if let Some(help) = self.hint_for_name(name) {
            error.help(help)
        } else if let Some(nearest) = self.nearest(name, visible()) {
            error.help(format!("did you mean `{nearest}`?"))
        } else if position == Position::CFunction {
            error.help("an image has no C library; to link with C, make an object with `-c`")
        } else {
            error
        };
        self.report(error)
    }

    /// What to write for a name that C or GHC would know.
    fn hint_for_name(&self, name: &str) -> Option<&'static str> {
        let is_field = name.split_once('.').is_some_and(|(record, _)| self.declared(record).is_some());
        Some(match name {
            "true" | "false" => "write 1 or 0",
            "printf" | "puts" | "putchar" => {
                "an image has no C library: `call print_str(s);`, `print_u32` or `print_char`, \
                 or make an object with `-c`"
            }
            _ if is_field => "Cmm has no records: write `W_[p + OFFSET]`",
            _ if name.starts_with("stg_") => "GHC's runtime is not here: define it, or use cmmc's own",
            _ => return None,
        })
    }

    fn nearest(&self, name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        if self.scope.diagnostics.error_count() < MAX_SUGGESTIONS { builtins::nearest(name, candidates) } else { None }
    }

    /// `&name`.
    pub fn address_of_name(&mut self, name: &Name) -> Lowering<Rvalue> {
        let text = name.text.as_str();
        match self.declared(text) {
            Some(Declared::Label(label)) => self.label_address(label, name.span),
            None if Register::named(text).is_none() && self.scope.constant(self.unit, text).is_none() => {
                self.read_name(text, Position::Value, name.span)
            }
            _ => {
                let error = Diagnostic::error(name.span, format!("`{text}` has no address"));
                self.fail(error.help("`reserve 1 = p { ... }` gives a word of stack that has one"))
            }
        }
    }

    fn label_address(&mut self, label: usize, span: Span) -> Lowering<Rvalue> {
        let declared = &self.declarations.labels[label];
        let enclosure = if self.is_c_entry() {
            "a `foreign \"C\"` procedure"
        } else if declared.reserve.is_some() {
            "a `reserve` block"
        } else {
            let entry = self.return_point(label);
            return Ok(Rvalue::word(self.function.immediate(ValueDef::Label(entry))));
        };
        let error = Diagnostic::error(span, format!("a label in {enclosure} cannot be a return point"));
        self.fail(error.label("used as a value here").related(declared.name.span, "the label"))
    }

    pub fn find_label(&mut self, name: &Name) -> Lowering<usize> {
        if let Some(Declared::Label(label)) = self.declared(&name.text) {
            return Ok(label);
        }
        let text = &name.text;
        let error = Diagnostic::error(name.span, format!("`{}` has no label `{text}`", self.function.name));
        let labels = self.declarations.labels.iter().map(|label| label.name.text.as_str());
        let is_defined = self.declared(text).is_some() || self.scope.defines(self.unit, text);
        self.fail(match self.nearest(text, labels) {
            Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
            None if is_defined => error.help(format!("write `jump {text}(...);`")),
            None => error,
        })
    }

    fn read_variable(&mut self, variable: Variable, span: Span) -> Rvalue {
        let ty = self.declarations.local(variable).ty;
        let reserve = self.reserves.iter().rposition(|reserve| reserve.pointer == Some(variable));
        if let Some(depth) = reserve.filter(|&depth| self.reserves[depth].pointer_use == PointerUse::Fixed) {
            // Computed afresh from Sp, it follows every move.
            let (sp, inner) = (self.get(SsaVar::Sp), self.reserved_bytes(depth + 1));
            return Rvalue::new(ty, &[self.builder(span).add(sp, inner)]);
        }
        self.facts.read(Local::Variable(variable), self.block, span);
        let words = [0, ty.words() as u8 - 1].map(|word| self.get(SsaVar::Word(variable, word)));
        Rvalue::new(ty, &words[..ty.words()])
    }

    pub fn context(&mut self, span: Span) -> Value {
        self.builder(span).emit(Op::Context, &[], 1)[0]
    }

    /// Sp, for a use that the source spells out, which a `reserve` block may not have.
    pub fn written_sp(&mut self, span: Span) -> Lowering<Value> {
        self.function.attributes.exposes_frame = true;
        let Some(reserve) = self.reserves.last() else { return Ok(self.get(SsaVar::Sp)) };
        let error = Diagnostic::error(span, "a `reserve` block may not use `Sp`");
        let error = error.related(self.facts.reserves[reserve.index].span, "the block");
        self.fail(error.help("address the reserved words through its pointer"))
    }

    /// The word of memory that stands for `SpLim`, `Hp` or `HpLim`.
    fn register_address(&mut self, register: Register, span: Span) -> (Value, Access) {
        if let Register::Heap(name) = register {
            let symbol = self.scope.runtime(name);
            return (self.address_of(symbol), Access::word(0));
        }
        self.function.attributes.exposes_frame = true;
        (self.context(span), Access { volatile: true, ..Access::word(context::SP_LIM) })
    }

    pub fn read_register(&mut self, register: Register, span: Span) -> Lowering<Value> {
        Ok(match register {
            Register::Sp => self.written_sp(span)?,
            Register::SpTop => {
                self.function.attributes.exposes_frame = true;
                let top = self.call_runtime("stack_top", 1, span)[0];
                self.builder(span).emit(Op::InStack, &[top], 1)[0]
            }
            Register::Argument(index) => {
                self.facts.read(Local::Register(index), self.block, span);
                self.get(SsaVar::Register(index))
            }
            Register::SpLim | Register::Heap(_) => {
                let (address, access) = self.register_address(register, span);
                self.builder(span).emit(Op::Load(access), &[address], 1)[0]
            }
        })
    }

    /// The type of what can be assigned under this name.
    pub fn target_type(&mut self, name: &str, span: Span) -> Lowering<Type> {
        let error = |message: String| Diagnostic::error(span, message);
        let error = match (self.declared(name), Register::named(name)) {
            (Some(Declared::Variable(variable)), _) => return Ok(self.declarations.local(variable).ty),
            (Some(Declared::Label(_)), _) => error(format!("`{name}` is a label, so it cannot be assigned")),
            (None, Some(Register::SpTop)) => error("`SpTop` cannot be assigned".into()),
            (None, Some(_)) => return Ok(Type::Bits32),
            _ if self.scope.is_refused(self.unit, name) => return Err(Reported),
            _ if self.scope.defines(self.unit, name) => {
                error(format!("`{name}` is an address, so it cannot be assigned"))
                    .help(format!("to store at that address, write `W_[{name}] = ...;`"))
            }
            _ if self.scope.constant(self.unit, name).is_some() => {
                error(format!("`{name}` is a constant, so it cannot be assigned"))
            }
            _ => ghc::value(name, span).unwrap_or_else(|| {
                self.undeclared.insert(name.to_owned());
                let variables = self.declarations.locals.iter().map(|local| local.name.text.as_str());
                error(format!("there is no variable `{name}`")).help(match self.nearest(name, variables) {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
                    None => format!("declare it with its type, as in `W_ {name}`"),
                })
            }),
        };
        self.fail(error)
    }

    /// Assigns a variable or register. One whose value had an error counts as set, so that no second error follows.
    pub fn assign_name(&mut self, name: &str, span: Span, value: Lowering<Rvalue>, value_span: Span) -> Lowering<()> {
        let ty = self.target_type(name, span)?;
        let value = value.and_then(|value| self.expect_type(value, ty, value_span, &format!("`{name}`")));
        let value = value.unwrap_or_else(|_| Rvalue::new(ty, &[self.undefined(); 2][..ty.words()]));
        match (self.declared(name), Register::named(name)) {
            (Some(Declared::Variable(variable)), _) => self.assign_variable(variable, value, span),
            (_, Some(Register::Sp)) => {
                self.written_sp(span)?;
                let sp = self.builder(span).emit(Op::SetSp, value.words(), 1)[0];
                self.builder(span).emit(Op::Claim(SpMove::Down), &[sp], 0);
                self.set(SsaVar::Sp, sp);
            }
            (_, Some(Register::Argument(index))) => {
                self.facts.write(Local::Register(index), self.block, span, None);
                self.set(SsaVar::Register(index), value.low());
            }
            (_, register) => {
                let (address, access) = self.register_address(register.ok_or(Reported)?, span);
                self.builder(span).emit(Op::Store(access), &[address, value.low()], 0);
            }
        }
        Ok(())
    }

    fn assign_variable(&mut self, variable: Variable, mut value: Rvalue, span: Span) {
        if self.declarations.local(variable).is_secret {
            value = self.arith(span).classify(value);
        }
        let bind = self.function.insts.next_key();
        for (word, &part) in (0..).zip(value.words()) {
            self.function.append(self.block, Op::Bind { variable, word }, &[part], 0, span);
            self.set(SsaVar::Word(variable, word), part);
            if !self.function.is_immediate(part) {
                self.function.value_names[part].get_or_insert(variable);
            }
        }
        self.facts.write(Local::Variable(variable), self.block, span, Some(bind));
    }
}
