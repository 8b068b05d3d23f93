//! Holds `src/` to its layers: none uses a later one, no sibling modules form a cycle, and there are at most ten.
//!
//! The source is read as tokens, and each path in it is followed through imports and re-exports. So `super::Name`
//! counts as a use of the sibling that defines `Name`. Code under `#[cfg(test)]` is exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const MOST_LAYERS: usize = 10;

/// The segments of a path. A module's own path starts below `crate`.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    file: String,
    /// In the order of their declarations.
    children: Vec<String>,
    defined: BTreeSet<String>,
    imports: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Each path that it spells, with the line.
    paths: Vec<(Segments, usize)>,
}

/// A word, a mark, or the opening bracket of a group.
struct Token {
    text: String,
    line: usize,
    inside: Vec<Token>,
}

fn tokens(stream: TokenStream) -> Vec<Token> {
    let token = |tree: TokenTree| {
        let (text, inside) = match &tree {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => ("{".into(), tokens(group.stream())),
            TokenTree::Group(group) => ("(".into(), tokens(group.stream())),
            other => (other.to_string(), Vec::new()),
        };
        Token { text, line: tree.span().start().line, inside }
    };
    stream.into_iter().map(token).collect()
}

fn starts_with(tokens: &[Token], texts: &[&str]) -> bool {
    tokens.iter().take(texts.len()).map(|token| &token.text).eq(texts)
}

/// The path at the start of some tokens, and what follows it.
fn split_path(tokens: &[Token]) -> (Segments, &[Token]) {
    let (mut path, mut rest) = (vec![tokens[0].text.clone()], &tokens[1..]);
    while starts_with(rest, &[":", ":"]) && rest.len() > 2 {
        path.push(rest[2].text.clone());
        rest = &rest[3..];
    }
    (path, rest)
}

impl Module {
    fn read_use(&mut self, prefix: &[String], trees: &[Token]) {
        for tree in trees.split(|token| token.text == ",").filter(|tree| !tree.is_empty()) {
            let mut path = [prefix, &split_path(tree).0].concat();
            let last = &tree[tree.len() - 1];
            path.pop_if(|segment| ["{", "*", "self"].contains(&segment.as_str()));
            match last.text.as_str() {
                "{" => self.read_use(&path, &last.inside),
                "*" => self.globs.push(path.clone()),
                "self" => _ = self.imports.insert(path[path.len() - 1].clone(), path.clone()),
                name => _ = self.imports.insert(name.to_owned(), path.clone()),
            }
            self.paths.push((path, last.line));
        }
    }
}

/// What a name stands for: a module, or an item of one.
#[derive(Clone)]
struct Meaning {
    module: Segments,
    is_item: bool,
}

struct Crate<'a> {
    src: &'a Path,
    modules: BTreeMap<Segments, Module>,
}

impl Crate<'_> {
    fn read_file(&mut self, path: &[String]) {
        let stem = if path.is_empty() { "lib".to_owned() } else { path.join("/") };
        let names = [format!("{stem}.rs"), format!("{stem}/mod.rs")];
        let file = names.into_iter().find(|name| self.src.join(name).exists()).expect("a module has a file");
        let text = fs::read_to_string(self.src.join(&file)).unwrap();
        self.read_module(path, file, &tokens(text.parse().unwrap()));
    }

    fn read_module(&mut self, path: &[String], file: String, tokens: &[Token]) {
        let mut module = Module { file, ..Module::default() };
        self.read_code(path, &mut module, tokens, true);
        self.modules.insert(path.to_vec(), module);
    }

    fn read_code(&mut self, path: &[String], module: &mut Module, mut code: &[Token], is_outermost: bool) {
        let is_capital = |name: &str| name.starts_with(char::is_uppercase);
        while let [first, rest @ ..] = code {
            let end = |marks: &[&str]| rest.iter().position(|token| marks.contains(&token.text.as_str()));
            code = match (first.text.as_str(), rest) {
                ("#", [attribute, ..])
                    if starts_with(&attribute.inside, &["cfg", "("])
                        && starts_with(&attribute.inside[1].inside, &["test"]) =>
                {
                    end(&[";", "{"]).map_or(&[], |end| &rest[end + 1..])
                }
                ("mod", [name, body, rest @ ..]) if name.text != "$" => {
                    module.children.push(name.text.clone());
                    let child = [path, std::slice::from_ref(&name.text)].concat();
                    match body.text.as_str() {
                        "{" => self.read_module(&child, module.file.clone(), &body.inside),
                        _ => self.read_file(&child),
                    }
                    rest
                }
                ("use", [next, ..]) if next.text != "<" => {
                    let (tree, rest) = rest.split_at(end(&[";"]).expect("a `use` ends"));
                    module.read_use(&[], tree);
                    rest
                }
                ("'", [_lifetime, rest @ ..]) => rest,
                ("fn" | "const" | "static" | "struct" | "enum" | "trait" | "type", [name, ..]) => {
                    // Macros define types inside brackets. A function there is a method.
                    if is_outermost || is_capital(&name.text) {
                        module.defined.insert(name.text.clone());
                    }
                    rest
                }
                (text, _) if text.starts_with(char::is_alphabetic) => {
                    let (spelled, after) = split_path(code);
                    // One small word is most likely a variable.
                    if spelled.len() > 1 || is_capital(text) {
                        module.paths.push((spelled, first.line));
                    }
                    after
                }
                _ => {
                    self.read_code(path, module, &first.inside, false);
                    rest
                }
            };
        }
    }

    /// The meaning of each segment of a path, as far as it stays among this crate's modules.
    fn resolve(&self, from: &[String], path: &[String], pending: &[(&[String], &str)]) -> Vec<Meaning> {
        let mut meanings: Vec<Meaning> = Vec::new();
        for name in path {
            let scope = match meanings.last() {
                Some(last) if last.is_item => break,
                Some(last) => &last.module,
                None => from,
            };
            let Some(meaning) = self.look_up(scope, name, pending) else { break };
            meanings.push(meaning);
        }
        meanings
    }

    /// `pending` holds the look-ups that led to this one, since imports may go round in a circle.
    fn look_up(&self, scope: &[String], name: &str, pending: &[(&[String], &str)]) -> Option<Meaning> {
        if pending.contains(&(scope, name)) {
            return None;
        }
        let (module, pending) = (&self.modules[scope], &[pending, &[(scope, name)]].concat());
        let found = |module: &[String], is_item| Some(Meaning { module: module.to_vec(), is_item });
        match name {
            "crate" => found(&[], false),
            "self" => found(scope, false),
            "super" => found(scope.split_last()?.1, false),
            _ if module.children.iter().any(|child| child == name) => found(&[scope, &[name.into()]].concat(), false),
            _ if module.imports.contains_key(name) => self.resolve(scope, &module.imports[name], pending).pop(),
            _ if module.defined.contains(name) => found(scope, true),
            _ => module.globs.iter().find_map(|glob| {
                let source = self.resolve(scope, glob, pending).pop().filter(|source| !source.is_item)?;
                self.look_up(&source.module, name, pending)
            }),
        }
    }

    /// For each module that uses a sibling, the first place where it does.
    fn uses_of_siblings(&self) -> BTreeMap<(Segments, Segments), String> {
        let mut uses = BTreeMap::new();
        for (user, module) in &self.modules {
            for (path, line) in &module.paths {
                for Meaning { module: used, .. } in self.resolve(user, path, &[]) {
                    if let Some(depth) = user.iter().zip(&used).position(|(one, other)| one != other) {
                        let siblings = (user[..=depth].to_vec(), used[..=depth].to_vec());
                        uses.entry(siblings)
                            .or_insert_with(|| format!("{}:{line}: `{}`", module.file, path.join("::")));
                    }
                }
            }
        }
        uses
    }
}

fn leads_to(uses: &BTreeMap<(Segments, Segments), String>, from: &Segments, to: &Segments) -> bool {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(module) = pending.pop() {
        let used = uses.keys().filter(|(user, _)| user == module).map(|(_, used)| used);
        pending.extend(used.filter(|&used| reached.insert(used)));
    }
    reached.contains(to)
}

fn faults(src: &Path) -> Vec<String> {
    let mut source = Crate { src, modules: BTreeMap::new() };
    source.read_file(&[]);
    let rank = |layer: &String| source.modules[&vec![]].children.iter().position(|child| child == layer);
    let uses = source.uses_of_siblings();
    let mut faults = Vec::new();
    for ((user, used), place) in &uses {
        let fault = match (&user[..], &used[..]) {
            ([user], [used]) if rank(user) < rank(used) => "a later layer",
            ([_, _, ..], _) if leads_to(&uses, used, user) => "in a cycle",
            _ => continue,
        };
        faults.push(format!("{place}: {} uses {}, {fault}", user.join("::"), used.join("::")));
    }
    let entries = src.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let count = entries.filter(|name| name != "lib.rs" && name != "main.rs").count();
    if count > MOST_LAYERS {
        faults.push(format!("{count} entries beside lib.rs and main.rs, where {MOST_LAYERS} are allowed"));
    }
    faults
}

#[test]
fn the_source_keeps_to_its_layers() {
    let faults = faults(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(faults.is_empty(), "in src/:\n{}", faults.join("\n"));
}

#[test]
fn each_kind_of_fault_is_found() {
    let src = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(src.path().join(name), text).unwrap();
    fs::create_dir(src.path().join("high")).unwrap();
    write("lib.rs", "mod low; mod high;");
    write("low.rs", "pub struct Low; // crate::high\n#[cfg(test)] mod tests { use crate::high::A; }");
    write("high/mod.rs", "mod a; mod b; mod c { pub fn c() {} } pub use self::a::*; use b::B as Renamed;");
    write("high/a.rs", "use {std::fmt,\nsuper::{Renamed}}; pub struct A(crate::low::Low);");
    write("high/b.rs", "use crate::high::{self}; pub struct B; fn b() { high::c::c() }");
    assert_eq!(faults(src.path()), [""; 0]);

    write("low.rs", "pub struct Low;\nfn low() { dbg!(super::high::A); }");
    write("high/mod.rs", "mod a; mod b;\nmod c { pub fn c(_: super::A) {} } pub use self::a::*; use b::B as Renamed;");
    (0..9).for_each(|number| write(&format!("{number}.rs"), ""));
    let expected = [
        "high/a.rs:2: `super::Renamed`: high::a uses high::b, in a cycle",
        "high/b.rs:1: `high::c::c`: high::b uses high::c, in a cycle",
        "high/mod.rs:2: `super::A`: high::c uses high::a, in a cycle",
        "low.rs:2: `super::high::A`: low uses high, a later layer",
        "11 entries beside lib.rs and main.rs, where 10 are allowed",
    ];
    assert_eq!(faults(src.path()), expected);
}
