//! Macros in names with dots. To the lexer `s.count` is one name, as a label may be, but C would see three tokens.
//!
//! ```text
//! #define COUNT(s) s.count        COUNT(log)   =>   log . count
//! #define LAST samples[7]         log.LAST     =>   log . samples [ 7 ]
//! ```
//!
//! A name is split only if a part of it is a macro or a parameter, and only once a structure has been defined. So a
//! program without structures keeps every name whole.

use super::Preprocessor;
use crate::base::Span;
use crate::front::syntax::token::{Spelling, Token, TokenKind};

impl Preprocessor<'_> {
    pub(super) fn note_structs(&mut self, tokens: &[Token]) {
        let defines = |run: &[Token]| run[2].kind == TokenKind::OpenBrace && self.spellings.text(run[0]) == "struct";
        self.has_structs |= tokens.windows(3).any(|run| run[1].kind == TokenKind::Name && defines(run));
    }

    /// The parts of a name and the dots between them, if one of the parts `is_replaced` and the whole is not.
    pub(super) fn split_at_dots(
        &mut self,
        name: Token,
        is_replaced: impl Fn(&Self, Spelling) -> bool,
    ) -> Option<Vec<Token>> {
        if !self.has_structs || name.kind != TokenKind::Name || !self.spellings.text(name).contains('.') {
            return None;
        }
        let text = self.spellings.text(name).to_owned();
        let pieces = text.split('.').flat_map(|part| [".", part]).skip(1).filter(|piece| !piece.is_empty());
        let (mut parts, mut start) = (Vec::new(), name.span.start);
        for piece in pieces {
            let span = Span { start, end: name.span.end.min(start + piece.len() as u32), ..name.span };
            parts.push(self.spellings.token(piece, TokenKind::Name, span));
            start = span.end;
        }
        parts[0].follows_space = name.follows_space;
        let is_split = !is_replaced(self, name.spelling) && parts.iter().any(|part| is_replaced(self, part.spelling));
        is_split.then_some(parts)
    }
}
