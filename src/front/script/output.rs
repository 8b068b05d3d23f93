//! An output section of `SECTIONS`: `name [address] [(type)] : [AT(load)] { inputs } [> region] [AT> region]`.

use super::Fallible;
use super::expression::{self, Expression};
use super::lexer::{Cursor, Token};
use crate::base::Span;

/// Scripts move on to these places to leave room for what an image's guards fill.
const GUARDED: [u64; 4] = [0x2fc, 0x300, 0x400, 0x410];

pub struct Output {
    pub name: Token,
    pub address: Option<Fallible<Expression>>,
    /// For the names of the input sections that it takes from any file.
    pub patterns: Vec<String>,
    pub region: Token,
    /// Its contents are loaded somewhere else, and copied.
    pub is_copied: bool,
    /// The region that they are loaded in, if it is named.
    pub load_region: Option<Token>,
    pub is_noload: bool,
    /// The first statement that moves on to an address, as `. = 0x2000;` does.
    pub first_move: Option<Span>,
}

/// Takes the next one. Gives it if it names its region.
pub fn parse(cursor: &mut Cursor) -> Option<Output> {
    let mut head = cursor.until(&["{", ";"]);
    let (patterns, first_move) = inputs(cursor.group());
    let region = cursor.eat(">").then(|| cursor.name("a region").ok()).flatten();
    let load_region = (cursor.eat("AT") && cursor.eat(">")).then(|| cursor.name("a region").ok()).flatten();
    // The segments, and the fill.
    while cursor.eat(":") || cursor.eat("=") {
        cursor.group();
    }
    let (name, region) = (head.name("a section").ok()?, region?);
    let mut before_colon = head.until(&[":"]);
    let is_noload = before_colon.rest.iter().any(|token| token.text == "NOLOAD");
    if let [address @ .., open, kind, _] = before_colon.rest
        && open.text == "("
        && ["NOLOAD", "READONLY", "COPY", "INFO"].contains(&&*kind.text)
    {
        before_colon.rest = address;
    }
    let has_address = !matches!(before_colon.peek(0), "" | "(" if before_colon.rest.len() <= 2)
        && !matches!(before_colon.peek(0), "." | "ALIGN");
    let address = has_address.then(|| expression::parse(&mut before_colon, 0));
    let load_region = load_region.filter(|it| it.name() != region.name());
    let is_copied = load_region.is_some() || head.rest.iter().any(|token| token.text == "AT");
    Some(Output { name, address, patterns, region, is_copied, load_region, is_noload, first_move })
}

/// The words with a first dot in the brackets of `*(.text .text.*)` and the like, and the first move.
fn inputs(mut cursor: Cursor) -> (Vec<String>, Option<Span>) {
    // For each open bracket, the word before it.
    let (mut patterns, mut first_move, mut owners, mut last) = (Vec::new(), None, Vec::new(), String::new());
    while let Some(first) = cursor.rest.first() {
        if owners.is_empty() && (cursor.peek(1) == "=" || cursor.peek(2) == "=") {
            let statement = cursor.until(&[";"]);
            first_move = first_move.or((first.text == "." && moves(statement)).then_some(first.span));
            continue;
        }
        let word = cursor.unspaced();
        if !word.is_empty() {
            if word.starts_with('.') && word.contains(char::is_alphanumeric) && owners.iter().any(|it| it == "*") {
                patterns.push(word.clone());
            }
            last = word;
            continue;
        }
        match cursor.take().map(|mark| &*mark.text) {
            Some("(") => owners.push(last.clone()),
            Some(")") => _ = owners.pop(),
            _ => {}
        }
    }
    (patterns, first_move)
}

/// Whether an assignment to `.` does more than align it.
fn moves(mut statement: Cursor) -> bool {
    statement.take();
    let value = statement.expect("=").and_then(|()| expression::parse(&mut statement, 0));
    match value {
        Ok(Expression::Apply(function, _)) => function.text != "ALIGN",
        Ok(Expression::Number(place)) => !GUARDED.contains(&place),
        _ => true,
    }
}
