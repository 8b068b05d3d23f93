//! Channels and semaphores in data. Each is laid out as the runtime would make it, so it needs no start-up code:
//!
//! ```text
//! count: bits8; keys: channel(2);   =>   count: bits8; align 8; keys: W_[5]; W_ 2; W_[6];
//! ```

use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, HandleKind, Span};
use crate::front::syntax::ast::{Datum, DatumKind, Expr};
use crate::ir::{DataId, Definition, SectionKind};
use crate::target::abi::{HANDLE_ALIGNMENT, channel, semaphore};

/// Where one goes.
pub struct Site<'a> {
    pub block: DataId,
    pub section: &'a SectionKind,
    /// The block's items so far, and their size.
    pub earlier: &'a [Datum],
    pub size: u64,
    pub span: Span,
}

impl<'a> Typer<'a, '_> {
    /// Gives an offset, the word to write there, and the block's new size. Labels just before it move past its padding.
    pub fn lay_out_handle(&mut self, kind: HandleKind, count: &'a Expr, site: Site) -> Typing<(u32, u32, u64)> {
        let offset = site.size.next_multiple_of(HANDLE_ALIGNMENT) as u32;
        let labels = site.earlier.iter().rev().map_while(|datum| match &datum.kind {
            DatumKind::Label { name, .. } => Some(name),
            _ => None,
        });
        if labels.clone().next().is_none() {
            let error = Diagnostic::error(site.span, format!("this {kind} has no label, so it has no handle"));
            return self.fail(error.help(format!("write `name: {kind}(...);`")));
        }
        for (index, name) in labels.enumerate() {
            let Some(symbol) = self.scope.label(self.unit, name) else { continue };
            self.scope.globals.symbols[symbol].definition = Definition::Data { block: site.block, offset };
            // An earlier label may mark the end of what went before.
            if index == 0 {
                self.scope.globals.handles.insert(symbol, kind);
            }
        }
        let count = self.handle_count(kind, count)?;
        if let Some(fault) = section_fault(site.section, count) {
            let error = Diagnostic::error(site.span, format!("this {kind} cannot be in {fault}"));
            return self.fail(error.help("put it in `section \"data\"`"));
        }
        let (at, bytes) = match kind {
            HandleKind::Channel => (channel::CAPACITY, u64::from(channel::HEADER_BYTES) + 4 * u64::from(count)),
            HandleKind::Semaphore => (semaphore::PERMITS, semaphore::BYTES.into()),
        };
        Ok((offset + at, count, u64::from(offset) + bytes))
    }

    fn handle_count(&mut self, kind: HandleKind, count: &'a Expr) -> Typing<u32> {
        let what = match kind {
            HandleKind::Channel => "a channel's capacity",
            HandleKind::Semaphore => "a semaphore's count",
        };
        let number = self.signed_number(count, what)?;
        u32::try_from(number).map_err(|_| {
            let fault = if number < 0 { "cannot be negative" } else { "must fit in a word" };
            self.report(Diagnostic::error(count.span, format!("{what} {fault}")).label(format!("this is {number}")))
        })
    }
}

/// Why a section will not do.
fn section_fault(section: &SectionKind, count: u32) -> Option<&'static str> {
    if section.is_read_only() {
        Some("a read-only section, since using it changes it")
    } else if section.is_in_family(".noinit") {
        Some("`.noinit`, which has no first values")
    } else {
        (section.is_bss() && count != 0).then_some("`bss`, which holds only zeros")
    }
}
