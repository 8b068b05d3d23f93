//! Blanks out all of an SVD file that cmmc has no use for.
//!
//! `svd-parser` refuses a whole file for one misspelt `access` or one empty tag, and vendors ship many such. Spaces take
//! the place of each element, so positions stay as they are.

use std::ops::Range;

use roxmltree::{Document, Node};
use svd_parser::svd::{DataType, Field, Interrupt};
use svd_parser::{Config, Parse};

const USED: &str = "peripherals peripheral registers cluster register fields field interrupt name value size dataType \
    baseAddress addressOffset alternateGroup dim dimIncrement dimIndex bitOffset bitWidth bitRange lsb msb";

pub fn without_unused(document: &Document) -> String {
    let used: rustc_hash::FxHashSet<&str> = USED.split_whitespace().collect();
    blanked(document, |element| {
        let tag = element.tag_name().name();
        let has_index =
            || element.parent().and_then(|it| child_text(it, "name")).is_some_and(|name| name.contains("%s"));
        !used.contains(tag) || !element.has_children() || tag.starts_with("dim") && !has_index()
    })
}

/// Leaves out each field, interrupt and type that makes no sense. A program that names one then gets an error.
pub fn without_malformed(document: &Document, config: &Config) -> String {
    blanked(document, |element| match element.tag_name().name() {
        "field" => Field::parse(&element, config).is_err(),
        "interrupt" => Interrupt::parse(&element, config).is_err(),
        "dataType" => DataType::parse(&element, config).is_err(),
        _ => false,
    })
}

pub fn child_text<'a>(parent: Node<'a, '_>, tag: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(tag))?.text().map(str::trim)
}

fn blanked(document: &Document, is_dropped: impl Fn(Node) -> bool) -> String {
    let (mut dropped, mut pending) = (Vec::<Range<usize>>::new(), vec![document.root_element()]);
    while let Some(parent) = pending.pop() {
        for element in parent.children().filter(Node::is_element) {
            if is_dropped(element) { dropped.push(element.range()) } else { pending.push(element) }
        }
    }
    let mut bytes = document.input_text().as_bytes().to_vec();
    dropped.into_iter().for_each(|range| bytes[range].fill(b' '));
    String::from_utf8(bytes).expect("only whole characters were replaced")
}
