//! Notes what a linker script says of memory, and skips the rest.

use std::path::{Path, PathBuf};

use super::Fallible;
use super::expression::{self, Expression};
use super::lexer::{self, Cursor, Token};
use super::output::{self, Output};
use crate::base::{Diagnostic, Diagnostics, SourceMap, Span};
use crate::front::syntax;

/// Scripts that are read in all.
const MOST_FILES: usize = 200;

#[derive(Default)]
pub struct Script {
    pub regions: Vec<Region>,
    /// Each name, and the region that it stands for.
    pub aliases: Vec<(Token, Token)>,
    pub assignments: Vec<Assignment>,
    pub outputs: Vec<Output>,
    /// The start of the first file.
    pub start: Span,
}

pub struct Region {
    pub name: Token,
    /// In lower case, and without those after a `!`.
    pub attributes: String,
    pub origin: Expression,
    pub length: Expression,
}

pub struct Assignment {
    pub symbol: Token,
    /// An error counts only if a region needs the value.
    pub value: Fallible<Expression>,
    /// By `PROVIDE`, so any other comes first.
    pub is_default: bool,
}

struct Reader<'a> {
    script: Script,
    sources: &'a mut SourceMap,
    diagnostics: &'a mut Diagnostics,
    /// Where `INCLUDE` looks.
    folders: Vec<PathBuf>,
    files: usize,
}

pub fn read(paths: &[PathBuf], sources: &mut SourceMap, diagnostics: &mut Diagnostics) -> Fallible<Script> {
    let script = Script {
        start: Span { start: sources.next_offset(), end: sources.next_offset(), expansion: 0 },
        ..Script::default()
    };
    let mut reader = Reader { script, sources, diagnostics, folders: vec![PathBuf::new()], files: 0 };
    let files = paths.iter().map(|path| reader.tokens(path, Span::default()));
    let mut tokens = files.collect::<Fallible<Vec<_>>>()?.concat();
    tokens.iter_mut().zip(0..).for_each(|(token, order)| token.order = order);
    reader.commands(Cursor::new(&tokens))?;
    Ok(reader.script)
}

impl Reader<'_> {
    /// With those of each file that it includes.
    fn tokens(&mut self, path: &Path, at: Span) -> Fallible<Vec<Token>> {
        self.files += 1;
        if self.files > MOST_FILES {
            return Err(
                Diagnostic::error(at, format!("the script includes more than {MOST_FILES} files, or itself")).into()
            );
        }
        let (start, text) = syntax::read_text(path, at, self.sources)?;
        // The end-of-file mark of DOS has become a `?`.
        let own = lexer::lex(text.trim_end().trim_end_matches('?'), start)?;
        let (mut cursor, mut all) = (Cursor::new(&own), Vec::new());
        while let Some(token) = cursor.take() {
            if token.text == "SEARCH_DIR" {
                self.folders.push(cursor.group().unspaced().into());
            } else if token.text == "INCLUDE" {
                let (name, span) = (cursor.unspaced(), Span { end: cursor.last.end, ..token.span });
                let folders = self.folders.iter().map(PathBuf::as_path).chain(path.parent());
                match folders.map(|folder| folder.join(&name)).find(|candidate| candidate.is_file()) {
                    Some(found) => all.extend(self.tokens(&found, span)?),
                    None => {
                        let warning =
                            Diagnostic::warning(span, format!("cannot find `{name}`, so what it says is left out"));
                        self.diagnostics.push(warning.help("put it beside the script, or remove this line"));
                    }
                }
            } else {
                all.push(token.clone());
            }
        }
        Ok(all)
    }

    fn commands(&mut self, mut cursor: Cursor) -> Fallible<()> {
        while let Some(token) = cursor.rest.first() {
            if self.assignment(&mut cursor) {
                continue;
            }
            cursor.group();
            match (&*token.text, cursor.peek(0)) {
                ("MEMORY", "{") => self.memory(cursor.group())?,
                ("MEMORY", _) => return cursor.expected("`{`"),
                ("SECTIONS", "{") => self.sections(cursor.group()),
                ("REGION_ALIAS", "(") => {
                    let mut names = cursor.group();
                    let alias = names.name("an alias")?;
                    names.expect(",")?;
                    self.script.aliases.push((alias, names.name("a region")?));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes `symbol = value;`, `symbol += value;` or `PROVIDE(symbol = value)`, if one comes next.
    fn assignment(&mut self, cursor: &mut Cursor) -> bool {
        let is_default = matches!(cursor.peek(0), "PROVIDE" | "PROVIDE_HIDDEN");
        let mut statement = if (is_default || cursor.peek(0) == "HIDDEN") && cursor.peek(1) == "(" {
            cursor.take();
            cursor.group()
        } else if cursor.peek(1) == "="
            || cursor.peek(2) == "=" && "+ - * / << >> & |".split(' ').any(|it| it == cursor.peek(1))
        {
            cursor.until(&[";", "MEMORY", "SECTIONS"])
        } else {
            return false;
        };
        let Some(symbol) = statement.take().cloned() else { return true };
        let operator = if statement.peek(0) == "=" { None } else { statement.take() };
        let value =
            statement.expect("=").and_then(|()| expression::parse(&mut statement, 0)).and_then(
                |value| match operator {
                    _ if !statement.rest.is_empty() => statement.expected("`;`"),
                    Some(operator) => {
                        Ok(Expression::Apply(operator.clone(), vec![Expression::Symbol(symbol.clone()), value]))
                    }
                    None => Ok(value),
                },
            );
        self.script.assignments.push(Assignment { symbol, value, is_default });
        true
    }

    fn memory(&mut self, mut cursor: Cursor) -> Fallible<()> {
        while !cursor.rest.is_empty() {
            if cursor.eat(",") {
                continue;
            }
            let name = cursor.name("a region's name")?;
            let attributes = if cursor.peek(0) == "(" { cursor.group().rest } else { &[] };
            let attributes =
                attributes.iter().take_while(|it| it.text != "!").map(|it| it.text.to_ascii_lowercase()).collect();
            cursor.expect(":")?;
            let origin = measure(&mut cursor, ["ORIGIN", "org", "o"])?;
            cursor.eat(",");
            let length = measure(&mut cursor, ["LENGTH", "len", "l"])?;
            self.script.regions.push(Region { name, attributes, origin, length });
        }
        Ok(())
    }

    fn sections(&mut self, mut cursor: Cursor) {
        while !cursor.rest.is_empty() {
            if cursor.eat(";") || cursor.eat(",") || self.assignment(&mut cursor) {
                continue;
            }
            if matches!(cursor.peek(0), "ASSERT" | "ENTRY") {
                cursor.take();
                cursor.group();
                continue;
            }
            self.script.outputs.extend(output::parse(&mut cursor));
        }
    }
}

fn measure(cursor: &mut Cursor, spellings: [&str; 3]) -> Fallible<Expression> {
    if !spellings.iter().any(|word| cursor.eat(word)) {
        return cursor.expected(&format!("`{}`", spellings[0]));
    }
    cursor.expect("=")?;
    expression::parse(cursor, 0)
}
