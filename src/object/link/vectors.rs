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
        let set = |table: &mut Vec<Symbol>, vector: usize, handler| {
            table.resize(table.len().max(vector + 1), fault);
            table[vector] = handler;
        };
        for procedure in program.procedures.iter().filter(|procedure| procedure.is_c()) {
            if let Some(vector) = names::vector_of(&program.globals.symbols[procedure.symbol].name) {
                set(&mut table, vector, procedure.symbol);
            }
        }
        if let Some(tick) = defined(names::SYSTICK) {
            set(&mut table, names::SYSTICK_VECTOR, tick);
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
        let word = |(index, &symbol)| Relocation {
            offset: 4 * index as u32,
            kind: RelocationKind::Word,
            target: Referent::Symbol(symbol),
        };
        Section {
            size: 4 * self.0.len() as u32,
            bytes: vec![0; 4 * self.0.len()],
            symbols: vec![SectionSymbol { role: Role::DataStart, offset: 0, size: 0 }],
            relocations: self.0.iter().enumerate().map(word).collect(),
            ..Section::empty(".vectors".to_owned(), Storage::Code, 4)
        }
    }
}
