//! Works out a script's regions, and which of them holds the vector table, the code and the variables.
//!
//! `SECTIONS` says that, if the script has it. Failing that the regions' names do, or there being only one of a kind.

use rustc_hash::FxHashMap;

use super::Fallible;
use super::output::Output;
use super::parse::{Region, Script};
use super::values::Values;
use crate::base::{Diagnostic, Diagnostics};
use crate::target::chip::{MemoryKind, MemoryRegion, NamedRegion, SectionRule};

/// The parts of a `Chip` that a script gives.
pub struct MemoryMap {
    pub vectors: MemoryRegion,
    pub flash: MemoryRegion,
    pub ram: MemoryRegion,
    pub regions: Vec<NamedRegion>,
    pub rules: Vec<SectionRule>,
}

/// What scripts call the sections, and the regions, for one purpose.
struct Purpose {
    sections: &'static [&'static str],
    regions: &'static [&'static str],
    is_in_flash: bool,
}

const VECTORS: Purpose = Purpose {
    sections: &[".isr_vector", ".vectors", ".vector_table", ".interrupts", ".intvec", ".intvecs"],
    regions: &["VECTORS", "m_interrupts"],
    is_in_flash: true,
};
const CODE: Purpose = Purpose {
    sections: &[".text"],
    regions: &["FLASH", "ROM", "m_text", "REGION_TEXT", "PROGRAM_FLASH"],
    is_in_flash: true,
};
const VARIABLES: Purpose =
    Purpose { sections: &[".bss", ".data"], regions: &["RAM", "SRAM", "m_data", "REGION_DATA"], is_in_flash: false };

/// Where the architecture puts a chip's own RAM.
const SRAM: MemoryRegion = MemoryRegion { start: 0x2000_0000, size: 0x2000_0000 };

/// `flash` and `ram` take the place of the script's.
pub fn map(
    script: &Script,
    flash: Option<MemoryRegion>,
    ram: Option<MemoryRegion>,
    diagnostics: &mut Diagnostics,
) -> Fallible<MemoryMap> {
    if script.regions.is_empty() {
        return Err(Diagnostic::error(script.start, "the script has no `MEMORY` block with a region in it").into());
    }
    let mut values = Values::new(script)?;
    let mut regions =
        (0..script.regions.len()).map(|index| values.named_region(index)).collect::<Fallible<Vec<_>>>()?;
    let found = |purpose: &Purpose| {
        let output = purpose.output(script).filter(|output| values.indices.contains_key(output.region.name()));
        // Code that the script has copied to RAM runs from where it is loaded.
        let name =
            output.map(|it| it.load_region.as_ref().filter(|_| purpose.is_in_flash).unwrap_or(&it.region).name());
        let by_name = || purpose.regions.iter().find_map(|name| regions.iter().position(|it| it.is_named(name)));
        name.and_then(|name| values.indices.get(name).copied()).or_else(by_name)
    };
    let [table, code, variables] = [&VECTORS, &CODE, &VARIABLES].map(found);
    let of_kind = |kind, flash| {
        let is_of_kind =
            |&at: &usize| regions[at].extent.size > 0 && kind_of(script, at, &regions[at], flash) == Some(kind);
        Vec::from_iter((0..regions.len()).filter(is_of_kind))
    };
    let usable = |index: usize| check_usable(&script.regions[index], regions[index].extent);

    let code = code.or(<[usize; 1]>::try_from(of_kind(MemoryKind::Flash, None)).ok().map(|[only]| only));
    let (vectors, flash) = match (flash, code) {
        (Some(given), _) => (given, given),
        (None, Some(code)) => {
            split_flash(script, &mut values, usable(table.unwrap_or(code))?, usable(code)?, diagnostics)?
        }
        _ => return Err(unknown_purpose(script, "FLASH", "code", "--flash")),
    };
    let rams = of_kind(MemoryKind::Ram, Some(flash));
    let ram = match (ram, variables.or(rams.first().copied())) {
        (Some(given), _) => given,
        (None, Some(index)) => {
            if variables.is_none() && rams.len() > 1 {
                let name = &script.regions[index].name;
                let message = format!("the script has no region called RAM, so variables go to `{}`", name.name());
                let help = format!("to choose, add a line such as `REGION_ALIAS(\"RAM\", {});`", name.name());
                diagnostics.push(Diagnostic::warning(name.span, message).help(help));
            }
            usable(index)?
        }
        _ => return Err(unknown_purpose(script, "RAM", "variables", "--ram")),
    };
    for (index, region) in regions.iter_mut().enumerate() {
        let main = [(code, flash, MemoryKind::Flash), (variables, ram, MemoryKind::Ram)];
        let main = main.into_iter().find(|it| it.0 == Some(index) || it.1 == region.extent).map(|it| it.2);
        (region.kind, region.is_main) = (main.or(kind_of(script, index, region, Some(flash))), main.is_some());
    }
    Ok(MemoryMap { vectors, flash, ram, regions, rules: rules(script, &values.indices) })
}

impl Purpose {
    /// The output section of that name, or else one that takes such sections. One that is not copied comes first.
    fn output<'a>(&self, script: &'a Script) -> Option<&'a Output> {
        self.sections.iter().find_map(|&name| {
            let is_named = |output: &Output| output.name.name() == name;
            let takes =
                |it: &&Output| is_named(it) || it.patterns.iter().any(|it| it.trim_end_matches(['*', '.']) == name);
            script.outputs.iter().filter(takes).min_by_key(|it| (!is_named(it), self.is_in_flash && it.is_copied))
        })
    }
}

/// The memory of the vector table and that of the code, given their regions, after any addresses in `SECTIONS`.
fn split_flash(
    script: &Script,
    values: &mut Values,
    mut vectors: MemoryRegion,
    mut flash: MemoryRegion,
    diagnostics: &mut Diagnostics,
) -> Fallible<(MemoryRegion, MemoryRegion)> {
    let [of_table, of_code] = [&VECTORS, &CODE].map(|it| it.output(script).filter(|output| !output.is_copied));
    let is_shared = vectors == flash;
    let of_table = of_table.or(of_code.filter(|_| is_shared));
    for (output, memory) in [(of_table, &mut vectors), (of_code, &mut flash)] {
        let Some(Output { name, address: Some(address), .. }) = output else { continue };
        let address = values.once((name.order, true), address.as_ref().map_err(Clone::clone)?, 0)?;
        let outside = || Diagnostic::error(name.span, format!("{address:#x} is outside this section's region"));
        let start = u32::try_from(address).ok().filter(|&start| memory.contains(start)).ok_or_else(outside)?;
        *memory = MemoryRegion { start, size: memory.end() - start };
    }
    if is_shared && flash.start <= vectors.start {
        flash = vectors;
    } else if is_shared {
        vectors.size = flash.start - vectors.start;
    }

    const HELP: &str = "if flash must be kept free, say where the image goes with `--flash ADDR:SIZE`";
    let placed = of_table.filter(|it| it.address.is_none());
    let earlier = script.outputs.iter().find(|it| placed.is_some_and(|table| it.region.name() == table.region.name()));
    if let Some(first) = earlier.filter(|first| placed.is_some_and(|table| table.name.order != first.name.order)) {
        let message =
            format!("the script has `{}` before the vector table, but cmmc puts the table first", first.name.name());
        diagnostics.push(Diagnostic::warning(first.name.span, message).help(HELP));
    } else if let Some(span) = [of_table, of_code].into_iter().find_map(|output| output?.first_move) {
        diagnostics
            .push(Diagnostic::warning(span, "cmmc does not follow this move, so code may lie in the gap").help(HELP));
    }
    Ok((vectors, flash))
}

fn rules(script: &Script, indices: &FxHashMap<&str, usize>) -> Vec<SectionRule> {
    let mut rules = Vec::new();
    for Output { name, address, patterns, region, is_noload, first_move, .. } in &script.outputs {
        let Some(&region) = indices.get(region.name()) else { continue };
        // C's start-up code clears `.bss`, though nothing loads it.
        let is_noinit = *is_noload && !name.text.contains("bss") && !patterns.iter().any(|it| it.starts_with(".bss"));
        let has_address = address.is_some() || first_move.is_some();
        let patterns = patterns.iter().filter_map(|pattern| glob::Pattern::new(pattern).ok());
        rules.extend(patterns.map(|pattern| SectionRule { pattern, region, is_noinit, has_address }));
    }
    rules
}

/// Attributes count last, since scripts call flash `rwx` and tightly coupled RAM `rx`.
fn kind_of(script: &Script, index: usize, region: &NamedRegion, flash: Option<MemoryRegion>) -> Option<MemoryKind> {
    let source = &script.regions[index];
    let is_copied_to = || script.outputs.iter().any(|it| it.is_copied && region.is_named(it.region.name()));
    let name = source.name.name().to_ascii_uppercase().replace("PARAM", "").replace("PROGRAM", "");
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_beside_flash = flash.is_some_and(|flash| flash.start >> 24 == region.extent.start >> 24);
    match () {
        () if SRAM.contains(region.extent.start) && !is_beside_flash => Some(MemoryKind::Ram),
        () if has(&["FLASH", "ROM"]) => Some(MemoryKind::Flash),
        () if has(&["RAM", "TCM", "CCM"]) || is_copied_to() && !is_beside_flash => Some(MemoryKind::Ram),
        () if is_beside_flash && !SRAM.contains(region.extent.start) => Some(MemoryKind::Flash),
        () if source.attributes.is_empty() => None,
        () => Some(if source.attributes.contains('w') { MemoryKind::Ram } else { MemoryKind::Flash }),
    }
}

fn check_usable(source: &Region, extent: MemoryRegion) -> Fallible<MemoryRegion> {
    let empty = || Diagnostic::error(source.name.span, format!("`{}` has no bytes", source.name.name())).into();
    if extent.size == 0 { Err(empty()) } else { Ok(extent) }
}

fn unknown_purpose(script: &Script, usual: &str, what: &str, option: &str) -> Box<Diagnostic> {
    let error =
        Diagnostic::error(script.regions[0].name.span, format!("the script does not say which region is for {what}"));
    error.help(format!("add a line `REGION_ALIAS(\"{usual}\", region);`, or give `{option} ADDR:SIZE`")).into()
}
