//! `-E`: the preprocessor's tokens as text that reads back as the same tokens.

use super::files::PREDEFINED_PATH;
use crate::base::SourceMap;
use crate::front::syntax::token::{Spellings, Token, TokenKind};

/// A longer run of empty lines becomes a `#line`.
const MOST_EMPTY_LINES: u32 = 8;

/// Each token is on the line where it entered the program, and a line keeps its indentation.
pub fn text(tokens: &[Token], spellings: &Spellings, sources: &SourceMap) -> String {
    let (mut text, mut place) = (String::new(), None);
    let mut previous: Option<Token> = None;
    for &token in tokens {
        let spelling = name_of_type(token, sources).unwrap_or(spellings.text(token));
        let is_adjacent = |it: Token| it.span.end == token.span.start && it.span.expansion == token.span.expansion;
        match sources.used_at(token.span).filter(|at| place != Some((at.path, at.line))) {
            Some(at) => {
                let ahead = place.filter(|&(path, _)| path == at.path).and_then(|(_, line)| at.line.checked_sub(line));
                match ahead {
                    Some(lines @ ..=MOST_EMPTY_LINES) => text += &"\n".repeat(lines as usize),
                    _ => {
                        let newline = if text.is_empty() { "" } else { "\n" };
                        text += &format!(
                            "{newline}#line {} \"{}\"\n",
                            at.line,
                            escaped(at.path.as_os_str().as_encoded_bytes())
                        );
                    }
                }
                text.extend(sources.line_text(token.span).chars().take_while(|it| matches!(it, ' ' | '\t')));
                place = Some((at.path, at.line));
            }
            None if token.follows_space => text.push(' '),
            // Tokens that a macro has brought together could read as one.
            None if !previous.is_some_and(is_adjacent)
                && !text.ends_with(stands_alone)
                && !spelling.starts_with(stands_alone) =>
            {
                text.push(' ');
            }
            None => {}
        }
        text += spelling;
        previous = Some(token);
    }
    if text.is_empty() { text } else { text + "\n" }
}

/// `W_` and its like are predefined macros, but read better as they were written.
fn name_of_type(token: Token, sources: &SourceMap) -> Option<&str> {
    let file = sources.file(token.span).filter(|file| file.path.as_os_str() == PREDEFINED_PATH)?;
    let (before, name) = (&file.text[..file.range(token.span).start], sources.text(sources.macro_use(token.span)?));
    (matches!(token.kind, TokenKind::Type(_)) && before.ends_with(&format!("#define {name} "))).then_some(name)
}

fn stands_alone(mark: char) -> bool {
    "()[]{},;".contains(mark)
}

fn escaped(name: &[u8]) -> String {
    let is_plain = |byte: u8| (byte == b' ' || byte.is_ascii_graphic()) && !b"\"\\".contains(&byte);
    name.iter()
        .map(|&byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\x{byte:02x}") })
        .collect()
}
