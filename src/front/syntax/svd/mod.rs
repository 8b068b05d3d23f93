//! A vendor's CMSIS-SVD file, as Cmm text for `#include`.
//!
//! `svd-parser` reads what `trim` leaves of the XML, `expand` resolves `derivedFrom` and lists, and `text` writes the result:
//!
//! ```text
//! volatile struct USART1_Type { bits32 SR at 0x0; bits32 DR at 0x4; }
//! const USART1_Type *USART1 = 0x40011000;
//! const USART1_SR_TXE = 0x80, USART1_SR_TXE_Pos = 7;
//! const USART1_IRQn = 37;
//! ```

mod expand;
mod text;
mod trim;

use std::path::Path;

use roxmltree::{Document, TextPos};
use svd_parser::svd::Device;
use svd_parser::{Config, Parse, ValidateLevel};

use super::limits;

pub fn is_svd(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svd"))
}

/// What is wrong with a file, and at which of its bytes.
pub struct Fault {
    pub message: String,
    pub offset: usize,
}

/// `is_reserved` tells the words that cannot name a register.
pub fn translate(file: &str, is_reserved: &mut dyn FnMut(&str) -> bool) -> Result<String, Fault> {
    // XML allows no space before its declaration, and no end-of-file mark.
    let start = file.find('<').unwrap_or(0);
    let xml = &file[start..file.rfind('>').map_or(file.len(), |last| last + 1)];
    read(xml, is_reserved).map_err(|fault| Fault { offset: start + fault.offset, ..fault })
}

fn read(xml: &str, is_reserved: &mut dyn FnMut(&str) -> bool) -> Result<String, Fault> {
    check_depth(xml)?;
    let whole = document(xml)?;
    check_indices(&whole)?;
    // Few vendors' files pass the parser's checks.
    let config = Config::default().validate_level(ValidateLevel::Disabled);
    let trimmed = trim::without_unused(&whole);
    let trimmed = document(&trimmed)?;
    let device = Device::parse(&trimmed.root_element(), &config).or_else(|_| {
        let sound = trim::without_malformed(&trimmed, &config);
        let fault = |message| Fault { message, offset: offset_of_error(&sound, &config).unwrap_or(0) };
        Device::parse(&document(&sound)?.root_element(), &config).map_err(|error| fault(error.to_string()))
    })?;
    let peripherals = expand::peripherals(&device).map_err(|(name, message)| {
        let element = whole.descendants().find(|it| it.has_tag_name("name") && it.text() == Some(name));
        Fault { message, offset: element.map_or(0, |it| it.range().start) }
    })?;
    let cpu = whole.root_element().children().find(|it| it.has_tag_name("cpu"));
    let [name, interrupts] = ["name", "deviceNumInterrupts"].map(|tag| cpu.and_then(|cpu| trim::child_text(cpu, tag)));
    let cpu = text::Cpu { name, interrupts: interrupts.and_then(|count| count.parse().ok()) };
    Ok(text::write(&device, &peripherals, cpu, is_reserved))
}

fn document(xml: &str) -> Result<Document<'_>, Fault> {
    Document::parse(xml).map_err(|error| {
        let (said, position) = (error.to_string(), error.pos());
        Fault { message: said.replace(&format!(" at {position}"), ""), offset: offset_of(xml, position) }
    })
}

/// The parser tells where its error is only when it reads the XML itself, and only in words.
fn offset_of_error(xml: &str, config: &Config) -> Option<usize> {
    svd_parser::parse_with_config(xml, config).err()?.chain().find_map(|cause| {
        let said = cause.to_string();
        let (row, column) = said.rsplit_once("at ")?.1.split_once(':')?;
        Some(offset_of(xml, TextPos::new(row.parse().ok()?, column.parse().ok()?)))
    })
}

fn offset_of(xml: &str, TextPos { row, col }: TextPos) -> usize {
    let line: usize = xml.split_inclusive('\n').take(row as usize - 1).map(str::len).sum();
    xml[line..].char_indices().nth(col as usize - 1).map_or(xml.len(), |(at, _)| line + at)
}

/// Both parsers recurse.
fn check_depth(xml: &str) -> Result<(), Fault> {
    let (mut depth, mut offset) = (0usize, 0);
    while let Some(ahead) = xml[offset..].find('<') {
        offset += ahead;
        let tag = &xml[offset..];
        let closer =
            [("<!--", "-->"), ("<![", "]]>")].into_iter().find(|it| tag.starts_with(it.0)).map_or(">", |it| it.1);
        let Some((inside, _)) = tag.split_once(closer) else { break };
        if inside.starts_with("</") {
            depth = depth.saturating_sub(1);
        } else if !inside[1..].starts_with(['!', '?']) && !inside.ends_with('/') {
            depth += 1;
        }
        if depth > limits::NESTING {
            return Err(Fault { message: format!("elements are nested more than {} deep", limits::NESTING), offset });
        }
        offset += inside.len();
    }
    Ok(())
}

/// The parser writes out a range such as `0-31`, however long.
fn check_indices(document: &Document) -> Result<(), Fault> {
    let mut total = 0usize;
    for element in document.descendants().filter(|it| it.has_tag_name("dimIndex")) {
        let range = element.text().and_then(|text| text.trim().split_once('-'));
        let length = range.and_then(|(first, last)| last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?));
        total = total.saturating_add(length.unwrap_or(0));
        if total > limits::SVD_PARTS {
            return Err(Fault { message: expand::too_many_parts(), offset: element.range().start });
        }
    }
    Ok(())
}
