//! Where a named section goes, and what is said of one that would not go where its author expects.

use super::typer::{Typer, Typing};
use crate::base::{Diagnostic, Span, Type};
use crate::front::syntax::ast::{self, DatumKind};
use crate::ir::{DataId, SectionKind, Symbol};
use crate::target::chip::{Home, MemoryKind, Misfit, Placement, Reason};

/// Start-up fills RAM by words.
const LEAST_ALIGNMENT: u32 = 4;

impl<'a> Typer<'a, '_> {
    /// For a block that has its kind, and whose items ask for this alignment.
    pub fn place_block(&mut self, block: DataId, section: &'a ast::Section, asked_align: u32) -> Typing<()> {
        let span = section.name.span;
        let address = section.address.as_ref().map(|it| self.fixed_address(it, asked_align)).transpose()?;
        let data = &mut self.scope.globals.data[block];
        if let Some(address) = address {
            // The optimiser leaves a named section where it is.
            data.section = SectionKind::Named(data.section.family_name().to_owned());
            (data.address, data.align) = (Some(address), data.align.min(alignment_of(address)));
        }
        let kind = data.section.clone();
        let SectionKind::Named(name) = &kind else { return Ok(()) };
        let placement = self.placement(name, address, false, span)?;
        if placement.map_or(kind.is_in_family(".noinit"), |it| it.is_noinit) {
            self.warn_of_first_value(name, section);
        }
        if let (Some(placement), Some(chip)) = (placement, &self.scope.options.chip) {
            // A region may be a single word, of option bytes for instance.
            if let Home::Region(region) = placement.home {
                let data = &mut self.scope.globals.data[block];
                data.align = data.align.min(alignment_of(chip.regions[region].extent.start).max(asked_align));
            }
            self.check_contents(&kind, section, placement)?;
        }
        match placement {
            None if address.is_some() => {
                let warning = Diagnostic::warning(span, "an object cannot fix an address, so `at` has no effect");
                self.report(warning.help(format!("have the linker script put `{name}` there")));
            }
            Some(placement) if placement.is_kept() => self.scope.globals.keep_block(block),
            _ => {}
        }
        Ok(())
    }

    /// Whether a block's items can work in the memory that it goes to.
    fn check_contents(&mut self, kind: &SectionKind, section: &ast::Section, placement: Placement) -> Typing<()> {
        let (span, is_in_flash) = (section.name.span, placement.kind == MemoryKind::Flash);
        if is_in_flash && (kind.is_bss() || kind.is_in_family(".data")) {
            let error = Diagnostic::error(span, "this section is for variables, but would be in flash");
            return self.fail(error.help("write `section \"rodata\"`, or give it a name of its own"));
        }
        if is_in_flash && placement.is_noinit && placement.home == Home::Main {
            let warning = Diagnostic::warning(span, "this section would be among the code, which a flasher erases");
            self.report(warning.help("give it sectors of its own, by a region or with `at`"));
        }
        // `lay_out_handle` has refused one where the name alone tells.
        let is_refused = kind.is_read_only() || kind.is_in_family(".noinit");
        let mut handles = section
            .items
            .iter()
            .filter_map(|it| if let DatumKind::Handle(kind, _) = it.kind { Some((kind, it.span)) } else { None });
        match handles.next().filter(|_| !is_refused && (is_in_flash || placement.is_noinit)) {
            Some((handle, span)) => {
                let place = if is_in_flash { "flash" } else { "a noinit section" };
                self.fail(
                    Diagnostic::error(span, format!("this {handle} cannot be in {place}"))
                        .help("put it in `section \"data\"`"),
                )
            }
            None => Ok(()),
        }
    }

    /// For `section ".name" f() { }`.
    pub fn place_procedure(&mut self, symbol: Symbol, name: &ast::StringLiteral) -> Typing<()> {
        let kind = self.section_kind(name)?;
        if kind.is_bss() || kind.family_name().split('.').any(|part| part == "noinit") {
            return self.fail(Diagnostic::error(name.span, "this section has no contents, so it cannot hold code"));
        }
        match kind {
            SectionKind::Text => {}
            SectionKind::Named(section) => {
                let placement = self.placement(&section, None, true, name.span)?;
                self.scope.globals.symbols[symbol].exported |= placement.is_some_and(Placement::is_kept);
                self.scope.globals.code_sections.insert(symbol, section);
            }
            _ => {
                let error = Diagnostic::error(name.span, "this section is for data");
                return self.fail(error.help("for code in RAM, write `section \".ramfunc\"`"));
            }
        }
        Ok(())
    }

    fn fixed_address(&mut self, source: &'a ast::Expr, asked_align: u32) -> Typing<u32> {
        let address = self.signed_number(source, "a section's address")?;
        let align = asked_align.max(LEAST_ALIGNMENT);
        match u32::try_from(address) {
            Ok(address) if address % align == 0 => Ok(address),
            Ok(_) => self.fail(Diagnostic::error(source.span, format!("this address is not a multiple of {align}"))),
            Err(_) => {
                self.fail(Diagnostic::error(source.span, format!("an address is a `{}`", self.spell(Type::WORD))))
            }
        }
    }

    /// `None` in an object, where a linker script decides.
    fn placement(&mut self, name: &str, address: Option<u32>, is_code: bool, span: Span) -> Typing<Option<Placement>> {
        let Some(chip) = &self.scope.options.chip else { return Ok(None) };
        let placement = chip.place(name, address, is_code).map_err(|misfit| {
            self.report(match misfit {
                Misfit::NoMemory => Diagnostic::error(span, "the chip has no memory at this section's address")
                    .help("give it a region in the `MEMORY` block of a script, with `-T`"),
                Misfit::UnknownKind(region) => {
                    let region = &chip.regions[region].names[0];
                    Diagnostic::error(span, format!("the script does not say whether `{region}` is flash or RAM"))
                        .help(format!("write `{region} (rx)` for flash, or `{region} (rw)` for RAM"))
                }
            })
        })?;
        let memory = if placement.kind == MemoryKind::Flash { "flash" } else { "RAM" };
        let warning = match placement.reason {
            Reason::Usual | Reason::Asked => return Ok(Some(placement)),
            Reason::Unpositioned => {
                let message = format!("`{name}` goes to the script's region for it, but not to the script's address");
                Diagnostic::warning(span, message)
                    .help("if the address matters, write it: `section \"...\" at ADDRESS`")
            }
            Reason::NoRule => {
                let regions = chip.regions.iter().flat_map(|region| &region.names).map(String::as_str);
                let help = match self.nearest(&name[1..], regions) {
                    Some(region) => format!("did you mean the region `{region}`?"),
                    None => "name it after a region of the `-T` script, give it an address with `at`, \
                        or begin its name with `.text`, `.rodata`, `.data` or `.ram`"
                        .to_owned(),
                };
                Diagnostic::warning(span, format!("no rule places the section `{name}`, so it goes to {memory}"))
                    .help(help)
            }
        };
        self.report(warning);
        Ok(Some(placement))
    }

    fn warn_of_first_value(&mut self, name: &str, section: &ast::Section) {
        let has_value = |datum: &&ast::Datum| {
            matches!(datum.kind, DatumKind::Scalar(_, Some(_)) | DatumKind::Array { contents: Some(_), .. })
        };
        if let Some(datum) = section.items.iter().find(has_value) {
            let warning = Diagnostic::warning(
                datum.span,
                format!("`{name}` is a noinit section, but this has a value"),
            )
            .note("any value but 0 makes the whole block ordinary data, which is overwritten; a 0 is never written")
            .help("leave the value out, or move the item to another block");
            self.report(warning);
        }
    }
}

/// The largest power of two that divides it, within reason.
fn alignment_of(address: u32) -> u32 {
    1 << address.trailing_zeros().min(u32::BITS - 1)
}
