//! The vector table, which is the root of an image.

use crate::ir::Symbol;
use crate::object::asm::{Referent, Relocation, RelocationKind, Role, Section, SectionSymbol, Storage};
use crate::object::program::Program;
use crate::target::names;

/// The handler of each exception, up to the last that has one of its own. Entry 0 stands for the first sp.
pub struct Vectors(Vec<Symbol>);

impl Vectors {
    pub fn choose(program: &mut Program) -> Result<Self, String> {
        let stack_top = program.globals.find_or_declare(names::STACK_TOP);
        let defining = program.defining_sections();
        let defined = |name| program.globals.find(name).filter(|&symbol| defining[symbol].is_some());
        let required = |name| defined(name).ok_or_else(|| format!("the runtime has no `{name}`"));
        let fault = required(names::FAULT)?;
        let mut table = vec![stack_top, required(names::RESET)?, fault, fault];
        let vector_of = |symbol: Symbol| Some((names::vector_of(&program.globals.symbols[symbol].name)?, symbol));
        let handlers = program.procedures.iter().filter(|own| own.is_c()).filter_map(|own| vector_of(own.symbol));
        let of_runtime = [(names::PENDSV_VECTOR, names::PENDSV), (names::SYSTICK_VECTOR, names::SYSTICK)];
        let of_runtime = of_runtime.into_iter().filter_map(|(vector, name)| Some((vector, defined(name)?)));
        for (vector, handler) in handlers.chain(of_runtime) {
            table.resize(table.len().max(vector + 1), fault);
            table[vector] = handler;
        }
        Ok(Self(table))
    }

    pub fn reset(&self) -> Symbol {
        self.0[names::RESET_VECTOR]
    }

    /// The handlers that can be active at once. The default one never returns, and counts once.
    pub fn nesting_handlers(&self, program: &Program) -> Vec<Symbol> {
        let fault = program.globals.find(names::FAULT);
        let mut handlers = self.0[names::NMI_VECTOR..].to_vec();
        let mut fault_seen = false;
        handlers.retain(|&handler| Some(handler) != fault || !std::mem::replace(&mut fault_seen, true));
        handlers
    }

    pub fn section(&self) -> Section {
        let word = |(offset, &to)| Relocation { offset, kind: RelocationKind::Word, target: Referent::Symbol(to) };
        let relocations = (0..).step_by(4).zip(&self.0).map(word).collect();
        let symbols = vec![SectionSymbol { role: Role::DataStart, offset: 0, size: 0 }];
        let (name, bytes, storage) = (".vectors".to_owned(), vec![0; 4 * self.0.len()], Storage::Code);
        Section { name, storage, align: 4, size: bytes.len() as u32, bytes, symbols, relocations, ..Section::default() }
    }
}
