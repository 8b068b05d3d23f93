//! The grammar's actions: from tokens and subtrees to nodes.

use super::ast::*;
use super::literal::{self, Number};
use super::token::{Spellings, Token, TokenKind};
use super::{Fallible, explain, limits};
use crate::base::{Diagnostic, Diagnostics, HandleKind, SourceMap, Span, Type};
use lalrpop_util::ParseError;

/// A position is an index among the tokens. The user's error, `()`, says that there have been too many.
type SyntaxError = ParseError<usize, Token, ()>;

pub struct TreeBuilder<'a> {
    pub spellings: &'a Spellings,
    pub sources: &'a SourceMap,
    pub tokens: &'a [Token],
    pub diagnostics: &'a mut Diagnostics,
    pub progress: Progress,
}

/// The tree so far, and the state of error recovery.
#[derive(Default)]
pub struct Progress {
    file: File,
    /// Whether the item being parsed has an error.
    is_broken: bool,
    recoveries: usize,
    /// The file's offset and the line of the last syntax error. Another on that line most likely follows from it.
    last_error_line: Option<(u32, usize)>,
}

/// Something in a list of arguments.
pub enum Passed {
    Argument(Argument),
    Ellipsis(Span),
}

/// What follows an operand, with where it ends.
pub enum Suffix {
    Index(Expr, Span),
    Field(Selector, Name),
}

/// A list of arguments, with its `)`.
pub type Arguments = (Vec<Passed>, Span);

/// Something in a `switch`.
pub enum Arm {
    Cases(SwitchArm),
    Default(Span, Block),
}

impl TreeBuilder<'_> {
    pub fn finish(mut self, outcome: Result<(), SyntaxError>) -> File {
        if let Err(error) = outcome {
            _ = self.recover(error);
            self.progress.file.is_partial = true;
        }
        self.progress.file
    }

    /// Reports a syntax error, and fails if there have been too many to go on.
    pub fn recover(&mut self, error: SyntaxError) -> Result<(), SyntaxError> {
        self.progress.is_broken = true;
        self.progress.recoveries += 1;
        let (position, expected) = match error {
            ParseError::UnrecognizedToken { token: (position, ..), expected } => (position, expected),
            ParseError::UnrecognizedEof { expected, .. } => (self.tokens.len(), expected),
            _ => return Err(error),
        };
        if expected.iter().any(|terminal| terminal == "STRAY") {
            // Only the rules that skip text after an error accept a stray token, so this error is the same one again.
            return Ok(());
        }
        let found = self.tokens.get(position);
        let span = self.sources.outermost(found.or(self.tokens.last()).map_or(Span::default(), |token| token.span));
        let line = self.sources.file(span).map(|file| (file.start, file.line_index(span.start - file.start)));
        let is_reported = found.is_some_and(|token| token.kind == TokenKind::Stray);
        if std::mem::replace(&mut self.progress.last_error_line, line) != line && !is_reported {
            let (before, after) = self.tokens.split_at(position);
            let Self { spellings, sources, .. } = *self;
            let mistake = explain::Mistake { spellings, sources, before, after, expected: &expected };
            self.diagnostics.push(mistake.explain());
        }
        if self.progress.recoveries < limits::ERRORS { Ok(()) } else { Err(ParseError::User { error: () }) }
    }

    fn error(&mut self, error: Diagnostic) {
        self.progress.is_broken = true;
        if self.diagnostics.error_count() < limits::ERRORS {
            self.diagnostics.push(error);
        }
    }

    fn twice(&mut self, span: Span, first: Span, message: &str) {
        self.error(Diagnostic::error(span, message).related(first, "the first"));
    }

    fn or_report<T>(&mut self, decoded: Fallible<T>) -> Option<T> {
        decoded.map_err(|error| self.error(*error)).ok()
    }

    /// Adds an item to the file; `None` is one that was not understood.
    pub fn item(&mut self, mut item: Option<Item>) {
        let is_broken = std::mem::take(&mut self.progress.is_broken);
        match &mut item {
            Some(Item::Procedure(procedure)) if is_broken => procedure.body = Body::Broken,
            Some(Item::Struct(structure)) => structure.is_partial = is_broken,
            Some(_) => self.progress.file.is_partial |= is_broken,
            None => self.progress.file.is_partial = true,
        }
        self.progress.file.items.extend(item);
    }

    /// Gives an `import`, `export` or `struct` among statements to the whole file.
    pub fn hoist(&mut self, statements: Vec<Statement>, item: Item) -> Vec<Statement> {
        self.progress.file.items.push(item);
        statements
    }

    /// A name in an `import`, after `constant_time` or GHC's words about how to link it.
    pub fn imported(&mut self, qualifier: Import, name: Name) -> Import {
        let vouches = qualifier.name.text == "constant_time";
        if !vouches && !matches!(qualifier.name.text.as_str(), "CLOSURE" | "DATA" | "extern") {
            self.error(Diagnostic::error(name.span, format!("expected `,` or `;`, found `{}`", name.text)));
        }
        Import { name, is_constant_time: vouches || qualifier.is_constant_time }
    }

    /// A prototype after the word `constant_time`.
    pub fn vouched(&mut self, word: Name, prototype: Procedure) -> Item {
        let name = Name { text: prototype.name.text.clone(), span: prototype.name.span };
        let import = self.imported(Import { name: word, is_constant_time: false }, name);
        self.progress.file.items.push(Item::Import(vec![import]));
        Item::Prototype(prototype)
    }

    pub fn promised_imports(&mut self, limits: Vec<Expr>, imports: Vec<Import>) -> Item {
        self.promise(limits, imports.iter().map(|import| &import.name));
        Item::Import(imports)
    }

    pub fn promised_prototype(&mut self, limits: Vec<Expr>, prototype: Procedure) -> Item {
        self.promise(limits, [&prototype.name].into_iter());
        Item::Prototype(prototype)
    }

    fn promise<'n>(&mut self, limits: Vec<Expr>, names: impl Iterator<Item = &'n Name>) {
        let names = names.map(|name| Name { text: name.text.clone(), span: name.span }).collect();
        self.progress.file.items.push(Item::Promise(Promise { limits, names }));
    }

    /// `None` among the parameters is `...`.
    pub fn prototype(&mut self, head: Procedure, list: Vec<(Option<Parameter>, Span)>, end: Span) -> Procedure {
        let ellipsis = list.iter().position(|parameter| parameter.0.is_none());
        if let Some((_, span)) = ellipsis.and_then(|at| list.get(at + 1)) {
            self.error(Diagnostic::error(*span, "`...` must be last among the parameters"));
        }
        let ellipsis = ellipsis.map(|at| list[at].1);
        let parameters = Some(list.into_iter().filter_map(|parameter| parameter.0).collect());
        Procedure { parameters, ellipsis, body: Body::Absent(end), ..head }
    }

    pub fn name(&self, token: Token) -> Name {
        Name { text: self.spellings.text(token).to_owned(), span: token.span }
    }

    /// The name after a `%`, with a span that includes it.
    pub fn primitive_name(&self, percent: Token, name: Name) -> Name {
        Name { span: self.sources.join(percent.span, name.span), ..name }
    }

    pub fn string(&mut self, token: Token) -> StringLiteral {
        let bytes = self.or_report(literal::string(self.spellings.text(token), token.span));
        StringLiteral { bytes: bytes.unwrap_or_default(), span: token.span }
    }

    /// The type of an item of a section, where it is a name.
    pub fn signed_type(&mut self, token: Token) -> (Type, Span) {
        let ty = Type::signed_named(self.spellings.text(token)).unwrap_or_else(|| {
            let error =
                Diagnostic::error(token.span, format!("{} is not the type of an item", self.spellings.quote(token)));
            self.error(error.help(explain::ITEMS));
            Type::WORD
        });
        (ty, token.span)
    }

    pub fn specifier(&self, modifiers: Modifiers, (base, last): (BaseType, Span)) -> Specifier {
        let span = modifiers.0.first().map_or(last, |first| self.sources.join(first.1, last));
        Specifier { modifiers, base, span }
    }

    /// The specifier of `const RATE = 1000;`.
    pub fn untyped(&self, modifiers: Modifiers) -> Specifier {
        let last = modifiers.0.last().map_or(Span::default(), |last| last.1);
        self.specifier(modifiers, (BaseType::Absent, last))
    }

    pub fn type_operand(&self, specifier: Specifier, stars: Vec<Token>) -> Passed {
        let (first, last) = (specifier.span, stars.last().map_or(specifier.span, |star| star.span));
        let value = self.expr(first, last, ExprKind::Type(starred(specifier, &stars)));
        Passed::Argument(Argument { value, hint: None })
    }

    pub fn cast(&self, open: Token, specifier: Specifier, stars: Vec<Token>, operand: Expr) -> Expr {
        self.expr(open.span, operand.span, ExprKind::Cast(starred(specifier, &stars), Box::new(operand)))
    }

    pub fn datum(&self, first: Span, last: Token, kind: DatumKind) -> Option<Datum> {
        Some(Datum { kind, span: self.sources.join(first, last.span) })
    }

    pub fn statement(&self, first: Span, last: Span, kind: StatementKind) -> Statement {
        Statement { kind, span: self.sources.join(first, last) }
    }

    pub fn declaration(&self, declaration: Declaration) -> Statement {
        let first = declaration.specifier.span;
        let end = |last: &Declarator| last.value.as_ref().map_or(last.name.span, Initialiser::span);
        self.statement(first, declaration.variables.last().map_or(first, end), StatementKind::Declare(declaration))
    }

    pub fn assignment(&self, target: Expr, sign: Token, value: Expr) -> Statement {
        let operator = if let TokenKind::AssignWith(operator) = sign.kind { Some(operator) } else { None };
        self.statement(target.span, value.span, StatementKind::Assign(target, operator, value))
    }

    /// `goto label` where a block may stand.
    pub fn goto_block(&self, goto: Token, label: Name) -> Block {
        let end = label.span;
        Block { statements: vec![self.statement(goto.span, end, StatementKind::Goto(label))], end }
    }

    pub fn conditional(&self, first: Span, arms: Vec<IfArm>, otherwise: Option<Block>) -> Statement {
        let last = otherwise.as_ref().or(arms.last().map(|arm| &arm.body)).map_or(first, |block| block.end);
        self.statement(first, last, StatementKind::If(arms, otherwise))
    }

    pub fn repetition(&self, keyword: Token, repeated: Loop) -> Statement {
        self.statement(keyword.span, repeated.body.end, StatementKind::Loop(Box::new(repeated)))
    }

    /// `inline for`, or another modifier in its place.
    pub fn modified_loop(&mut self, word: Token, repeated: Loop) -> Statement {
        if word.kind != TokenKind::Modifier(Modifier::Inline) {
            self.error(Diagnostic::error(word.span, format!("a loop cannot be {}", self.spellings.quote(word))));
        }
        self.repetition(word, Loop { is_inline: true, ..repeated })
    }

    pub fn switch(&mut self, keyword: Token, mut switch: Switch, arms: Vec<Arm>, close: Token) -> Statement {
        let mut first_default = None;
        for arm in arms {
            match (arm, first_default) {
                (Arm::Cases(arm), _) => switch.arms.push(arm),
                (Arm::Default(span, body), None) => (first_default, switch.default) = (Some(span), Some(body)),
                (Arm::Default(span, _), Some(first)) => self.twice(span, first, "this switch already has a `default`"),
            }
        }
        self.statement(keyword.span, close.span, StatementKind::Switch(Box::new(switch)))
    }

    pub fn call(&mut self, form: CallForm, passed: Vec<Passed>, safety: Option<StringLiteral>, never: bool) -> Call {
        let mut call =
            Call { results: vec![], form, arguments: vec![], variadic_from: None, safety, never_returns: never };
        for passed in passed {
            match (passed, call.variadic_from) {
                (Passed::Argument(argument), _) => call.arguments.push(argument),
                (Passed::Ellipsis(span), None) => call.variadic_from = Some((call.arguments.len(), span)),
                (Passed::Ellipsis(span), Some((_, first))) => self.twice(span, first, "a call has at most one `...`"),
            }
        }
        call
    }

    pub fn plain_call(&mut self, callee: Expr, (passed, close): Arguments) -> (Span, Call) {
        (self.sources.join(callee.span, close), self.call(CallForm::Plain(callee), passed, None, false))
    }

    pub fn suffixed(&self, operand: Expr, suffix: Suffix) -> Expr {
        let (first, operand) = (operand.span, Box::new(operand));
        match suffix {
            Suffix::Index(index, close) => self.expr(first, close, ExprKind::Index(operand, Box::new(index))),
            Suffix::Field(selector, name) => {
                self.expr(first, name.span, ExprKind::Field(operand, selector, Box::new(name)))
            }
        }
    }

    /// `.name`, which the lexer takes as one word.
    pub fn member(&self, token: Token) -> Suffix {
        let span = Span { start: token.span.start + 1, ..token.span };
        Suffix::Field(Selector::Dot, Name { text: self.spellings.text(token)[1..].to_owned(), span })
    }

    pub fn expr(&self, first: Span, last: Span, kind: ExprKind) -> Expr {
        Expr { kind, span: self.sources.join(first, last) }
    }

    /// A number or a character, and the type after its `::`.
    pub fn number(&mut self, token: Token, annotation: Option<(Type, Span)>) -> Expr {
        let ty = annotation.map(|(ty, _)| ty);
        let kind = match self.or_report(literal::number(self.spellings.text(token), token.span)) {
            Some(Number::Integer { value, .. }) => ExprKind::Integer(value, ty),
            Some(Number::Float(value)) => ExprKind::Float(value, ty),
            None => ExprKind::Integer(1, ty),
        };
        self.expr(token.span, annotation.map_or(token.span, |(_, last)| last), kind)
    }

    pub fn unary(&self, sign: Token, operand: Expr) -> Expr {
        let operator = match sign.kind {
            TokenKind::Minus => UnaryOperator::Negate,
            TokenKind::Tilde => UnaryOperator::Complement,
            _ => UnaryOperator::Not,
        };
        self.expr(sign.span, operand.span, ExprKind::Unary(operator, Box::new(operand)))
    }

    pub fn binary(&self, left: Expr, sign: Token, right: Expr) -> Expr {
        let operator = sign.kind.binary_operator().expect("the grammar passes an operator");
        self.expr(left.span, right.span, ExprKind::Binary(operator, Box::new(left), Box::new(right)))
    }

    /// A `*`, `/` or `%` before a prefix `-`, which takes the rest of the product.
    pub fn before_negative(&mut self, left: Expr, sign: Token, right: Expr) -> Expr {
        use BinaryOperator::*;
        let mut rest = &right;
        while let ExprKind::Unary(_, operand) = &rest.kind {
            rest = operand;
        }
        let is_product = matches!(rest.kind, ExprKind::Binary(Multiply | Divide | Remainder, ..));
        if rest.division().is_some() || is_product && sign.kind != TokenKind::Star {
            let message = "a prefix `-` takes the rest of its product, so this is worked out first";
            let help = "add parentheses: `a * (-b) / c` is what C means by `a * -b / c`";
            self.diagnostics.push(Diagnostic::warning(rest.span, message).help(help));
        }
        self.binary(left, sign, right)
    }

    /// The steps of `.a[1].b`, which has been read as an expression.
    pub fn designators(&mut self, mut path: Expr) -> Vec<Designator> {
        let mut suffixes = Vec::new();
        let first = loop {
            let (rest, suffix) = match path.kind {
                ExprKind::Index(rest, index) => (rest, Suffix::Index(*index, path.span)),
                ExprKind::Field(rest, selector, name) => (rest, Suffix::Field(selector, *name)),
                ExprKind::Name(ref text) if let Some(text) = text.strip_prefix('.') => {
                    break Name { text: text.to_owned(), span: path.span };
                }
                _ => return self.no_designator(path.span),
            };
            suffixes.push(suffix);
            path = *rest;
        };
        suffixes.push(Suffix::Field(Selector::Dot, first));
        suffixes.into_iter().rev().fold(Vec::new(), |path, suffix| self.designated_further(path, suffix))
    }

    pub fn designated_further(&mut self, path: Vec<Designator>, suffix: Suffix) -> Vec<Designator> {
        match suffix {
            Suffix::Index(index, _) => push(path, [Designator::Index(index)]),
            Suffix::Field(Selector::Arrow, name) => self.no_designator(name.span),
            Suffix::Field(Selector::Dot, Name { text, span }) => {
                push(path, text.split('.').map(|text| Designator::Field(Name { text: text.to_owned(), span })))
            }
        }
    }

    fn no_designator(&mut self, span: Span) -> Vec<Designator> {
        let error = Diagnostic::error(span, "expected a field or an index before this `=`");
        self.error(error.help("write `.field = ...` or `[3] = ...`"));
        Vec::new()
    }

    /// `type[address]`, with `^` or `!` as `mark`.
    pub fn memory(&self, (ty, first): (Type, Span), mark: Option<Token>, address: Expr, close: Token) -> Expr {
        let mark = mark.map(|mark| mark.kind);
        let (is_unaligned, is_relaxed) = (mark == Some(TokenKind::Caret), mark == Some(TokenKind::Bang));
        let memory = Memory { ty, address, is_unaligned, is_relaxed };
        self.expr(first, close.span, ExprKind::Memory(Box::new(memory)))
    }

    pub fn stack_slot(&self, sp: Token, offset: Expr, close: Token) -> Expr {
        let base = variable(self.name(sp));
        let address = ExprKind::Binary(BinaryOperator::Add, Box::new(base), Box::new(offset));
        self.memory((Type::WORD, sp.span), None, self.expr(sp.span, close.span, address), close)
    }

    /// An operand after `*`, `&`, or a mark such as `%volatile`.
    pub fn prefixed(&self, prefix: Token, operand: Expr) -> Expr {
        let (last, operand) = (operand.span, Box::new(operand));
        let kind = match prefix.kind {
            TokenKind::Mark(mark) => ExprKind::Marked(mark, operand),
            TokenKind::Ampersand => ExprKind::AddressOf(operand),
            _ => ExprKind::Dereference(operand),
        };
        self.expr(prefix.span, last, kind)
    }
}

/// A procedure of which only what stands before the parameters has been read.
pub fn head(convention: Option<StringLiteral>, name: Name) -> Procedure {
    let (section, modifiers) = (None, Modifiers::default());
    Procedure {
        section,
        modifiers,
        convention,
        name,
        parameters: None,
        ellipsis: None,
        results: None,
        body: Body::Broken,
    }
}

fn starred(specifier: Specifier, stars: &[Token]) -> Box<TypeName> {
    let shape = Shape { stars: stars.iter().map(|_| Modifiers::default()).collect(), ..Shape::default() };
    Box::new(TypeName { specifier, shape })
}

pub fn parameter(specifier: Specifier, shape: Shape, name: Option<Name>) -> Parameter {
    Parameter { ty: TypeName { specifier, shape }, name }
}

pub fn call_expression((span, call): (Span, Call)) -> Expr {
    Expr { kind: ExprKind::Call(Box::new(call)), span }
}

pub fn call_statement((span, call): (Span, Call)) -> Statement {
    Statement { kind: StatementKind::Call(Box::new(call)), span }
}

pub fn call_with_block((span, call): (Span, Call)) -> Statement {
    let CallForm::Plain(callee) = call.form else { unreachable!("the grammar passes a plain call") };
    Statement { kind: StatementKind::CallWithBlock(callee), span }
}

pub fn variable(name: Name) -> Expr {
    Expr { kind: ExprKind::Name(name.text), span: name.span }
}

pub fn handle_of(token: Token) -> HandleKind {
    if let TokenKind::Handle(kind) = token.kind { kind } else { unreachable!("the grammar gives a HANDLE") }
}

pub fn type_of(token: Token) -> (Type, Span) {
    let TokenKind::Type(ty) = token.kind else { unreachable!("the grammar passes a type") };
    (ty, token.span)
}

pub fn with_modifier(earlier: Modifiers, word: Token) -> Modifiers {
    Modifiers(push(earlier.0, word.kind.modifier().map(|modifier| (modifier, word.span))))
}

pub fn push<T>(mut list: Vec<T>, more: impl IntoIterator<Item = T>) -> Vec<T> {
    list.extend(more);
    list
}
