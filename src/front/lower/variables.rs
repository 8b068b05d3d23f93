//! Variables and registers. A local that is not in memory is one variable for each scalar of it that is used.

use super::lowerer::{Lowerer, Lowering, SsaVar, VariableTraits};
use crate::base::{Diagnostic, Qualified, Scalar, Span, Type};
use crate::front::arith::Rvalue;
use crate::front::builtins::Register;
use crate::front::check::Local;
use crate::front::leaves::leaf_at;
use crate::front::tree::{self, PointerUse};
use crate::ir::{Access, DeclaredVariable, Op, SpMove, Storage, Value, Variable, VariableInfo};
use crate::target::abi::context;

impl Lowerer<'_, '_> {
    pub fn declare_variables(&mut self) {
        for (id, local) in &self.tree.locals {
            let is_parameter = (id.as_u32() as usize) < self.tree.parameters.len();
            let storage = if local.is_in_memory {
                let pointer = self.add_variable(local, format!("&{}", local.name), Type::WORD.into(), is_parameter);
                Storage::Reserved(*self.reserved[id].pointer.insert(pointer))
            } else {
                let offsets =
                    if local.ty.ty.is_aggregate() { Vec::from_iter(local.pieces.iter().copied()) } else { vec![0] };
                let piece = |offset| {
                    let (ty, path) = leaf_at(&self.scope.globals.types, local.ty, offset);
                    let variable = self.add_variable(local, format!("{}{path}", local.name), ty, is_parameter);
                    self.pieces.insert((id, offset), variable);
                    (offset, variable)
                };
                Storage::Pieces(offsets.into_iter().map(piece).collect())
            };
            let tree::Local { ref name, ty, span, is_temporary, .. } = *local;
            let declared = || DeclaredVariable { name: name.clone(), ty, is_parameter, span, storage };
            self.function.declared.extend((!is_temporary).then(declared));
        }
        self.function.declared.extend(self.tree.data.iter().cloned());
    }

    fn add_variable(&mut self, local: &tree::Local, name: String, ty: Qualified, is_parameter: bool) -> Variable {
        let variable =
            self.function.variables.push(VariableInfo { name, ty: ty.ty.scalar(), is_parameter, span: local.span });
        self.traits[variable] = VariableTraits { is_secret: ty.qualifiers.is_secret, is_temporary: local.is_temporary };
        self.facts.pointer_variables.extend(ty.ty.is_plain_pointer().then_some(variable));
        self.gc_variables.extend((ty.ty.scalar() == Scalar::GcPtr).then_some(variable));
        variable
    }

    pub fn read_variable(&mut self, variable: Variable, span: Span) -> Rvalue {
        let ty = self.function.variables[variable].ty;
        let mut blocks =
            self.reserves.iter().enumerate().rev().take_while(|(_, it)| self.tree.reserves[it.id].is_none());
        if let Some((depth, reserve)) = blocks.find(|(_, reserve)| reserve.pointer == Some(variable))
            && reserve.pointer_use == PointerUse::Fixed
        {
            return Rvalue::new(ty, &[self.reserved_address(depth, span)]);
        }
        self.facts.read(Local::Variable(variable), self.block, span);
        let words = [0, ty.words() as u8 - 1].map(|word| self.get(SsaVar::Word(variable, word)));
        Rvalue::new(ty, &words[..ty.words()])
    }

    pub fn assign_variable(&mut self, variable: Variable, mut value: Rvalue, span: Span) {
        let VariableTraits { is_secret, is_temporary } = self.traits[variable];
        if is_secret {
            value = self.arith(span).classify(value);
        }
        let bind = self.function.insts.next_key();
        for (word, &part) in (0..).zip(value.words()) {
            self.function.append(self.block, Op::Bind { variable, word }, &[part], 0, span);
            self.set(SsaVar::Word(variable, word), part);
            if !self.function.is_immediate(part) && !is_temporary {
                self.function.value_names[part].get_or_insert(variable);
            }
        }
        self.facts.write(Local::Variable(variable), self.block, span, Some(bind));
    }

    pub fn context(&mut self, span: Span) -> Value {
        self.builder(span).emit(Op::Context, &[], 1)[0]
    }

    /// Sp, for a use that the source spells out, which is not allowed while anything is reserved.
    pub fn written_sp(&mut self, span: Span) -> Lowering<Value> {
        self.function.attributes.exposes_frame = true;
        let Some(reserve) = self.reserves.last() else { return Ok(self.get(SsaVar::Sp)) };
        let at = self.facts.reserves[reserve.index].span;
        self.fail(match self.tree.reserves[reserve.id].map(|local| &self.tree.locals[local].name) {
            Some(name) => Diagnostic::error(span, format!("`Sp` cannot be used once `{name}` is reserved"))
                .related(at, "in memory from here to the end of the procedure")
                .help("a local is not reserved if all its indices are constant and its address is never taken"),
            None => Diagnostic::error(span, "a `reserve` block may not use `Sp`")
                .related(at, "the block")
                .help("address the reserved words through its pointer"),
        })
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

    pub fn assign_register(&mut self, register: Register, word: Value, span: Span) -> Lowering<()> {
        match register {
            Register::Sp => {
                self.written_sp(span)?;
                let sp = self.builder(span).emit(Op::SetSp, &[word], 1)[0];
                self.builder(span).emit(Op::Claim(SpMove::Down), &[sp], 0);
                self.set(SsaVar::Sp, sp);
            }
            Register::Argument(index) => {
                self.facts.write(Local::Register(index), self.block, span, None);
                self.set(SsaVar::Register(index), word);
            }
            Register::SpLim | Register::Heap(_) | Register::SpTop => {
                let (address, access) = self.register_address(register, span);
                self.builder(span).emit(Op::Store(access), &[address, word], 0);
            }
        }
        Ok(())
    }
}
