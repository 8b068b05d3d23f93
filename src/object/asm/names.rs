//! Symbols' names that assemblers and linkers keep for themselves.
//!
//! An assembler has one table for symbols and sections, and no quotation lets a symbol be called `.text` or `.L0`. A
//! linker takes `a@@b` for a version of `a`. Such a name gets a prefix, in objects as in text, so that the two link
//! with each other. No name in Cmm holds `..` or `-`, so one that does can clash with none of the program's.

use rustc_hash::FxHashSet;

use super::Section;
use crate::ir::{Globals, Linkage, SectionKind, Symbol, SymbolInfo};
use crate::target::abi::REGISTER_WORDS;

/// The first parts of the names of sections that cmmc or an assembler makes.
const SECTIONS: &str = "ARM bss cmmc data gasversion group rel rodata shstrtab strtab symtab symtab_shndx text";

pub fn respell_symbols(globals: &mut Globals) {
    let named = |kind: &SectionKind| if let SectionKind::Named(name) = kind { Some(name.clone()) } else { None };
    let of_data = globals.data.values().filter_map(|block| named(&block.section));
    let sections: FxHashSet<String> = of_data.chain(globals.code_sections.values().cloned()).collect();
    for SymbolInfo { name, linkage, .. } in globals.symbols.values_mut() {
        if is_reserved(name) || *linkage == Linkage::Local && sections.contains(name) {
            *name = format!("cmm..{}", name.replace('@', "-"));
        }
    }
}

fn is_reserved(name: &str) -> bool {
    let is_section = |rest: &str| SECTIONS.split(' ').any(|family| rest.split('.').next() == Some(family));
    // Tools take `$d` or `$t.1` for the start of data or of code, and GNU as gives no such name the Thumb bit.
    let is_mapping = matches!(name.as_bytes(), [b'$', b'a'..=b'z'] | [b'$', b'a'..=b'z', b'.', ..]);
    let is_version = name.starts_with('@') || name.contains("@@");
    is_mapping || is_version || name.starts_with(".L") || name.strip_prefix('.').is_some_and(is_section)
}

pub fn code_section_name(globals: &Globals, procedure: Symbol) -> String {
    let usual = || format!(".text.{}", globals.symbols[procedure].name);
    globals.code_sections.get(&procedure).cloned().unwrap_or_else(usual)
}

/// The second name of a procedure that is promised to be bounded, such as `step..bounded_64`. Only a definition that has
/// been held to that very promise has it, and an object that relies on the promise uses no other. So they link only if
/// they agree, and the check costs no byte.
pub fn promised_name(globals: &Globals, symbol: Symbol) -> Option<String> {
    let (info, promise) = (&globals.symbols[symbol], globals.promises[symbol]?);
    let words = if promise.words > REGISTER_WORDS as u32 { format!("_{}", promise.words) } else { String::new() };
    (info.linkage == Linkage::Global).then(|| format!("{}..bounded_{}{words}", info.name, promise.bytes))
}

/// The name by which an object refers to a symbol.
pub fn name_in_references(globals: &Globals, symbol: Symbol) -> String {
    let promised = globals.promise_of_import(symbol).and_then(|_| promised_name(globals, symbol));
    promised.unwrap_or_else(|| globals.symbols[symbol].name.clone())
}

/// A global symbol named as a section of the program's own. Other compilations would not know of a prefix for it.
pub fn named_as_a_section<'a>(data: &[&Section], globals: &'a Globals) -> Option<&'a SymbolInfo> {
    let names = data.iter().map(|section| &section.name).chain(globals.code_sections.values());
    let sections: FxHashSet<&str> = names.map(String::as_str).collect();
    globals.symbols.values().find(|symbol| sections.contains(symbol.name.as_str()))
}

/// As an operand or a label. No name holds a quotation mark or a backslash.
pub fn quoted(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'));
    if is_plain { name.to_owned() } else { format!("\"{name}\"") }
}
