//! From the typed trees to a checked module in SSA form.
//!
//! Each procedure that the scope has queued is typed, and then a `Lowerer` translates its tree and notes the facts that
//! `check` needs. Errors never stop it, so one run finds them all. SSA form is built on the way (`ir::ssa`), with Sp as
//! one more variable:
//!
//! ```text
//! f(W_ n) {                      block0(sp, n.1):  goto block1(n.1)
//!   while (n > 9) {              block1(n.2):      v3 = gtu n.2, 9;  branch v3, block2, block3
//!     (n) = call g(n);     =>    block2:           v4, n.5 = call @g(sp, n.2) bounded;  goto block1(n.5)
//!   }
//!   return (n);                  block3:           xret sp, n.2
//! }
//! ```
//!
//! Once the whole module has passed `check`, `missing_results`, `cleanup` and `frames` finish its procedures.

mod call;
mod cleanup;
mod expression;
mod features;
mod foreign;
mod frames;
mod handlers;
mod jump;
mod lowerer;
mod memory;
mod missing_results;
mod outside;
mod procedure;
mod reserve;
mod roots;
mod statement;
mod switch;
mod variables;

use std::rc::Rc;

use rayon::prelude::*;

use super::check::{self, CStack, Facts, Unbounded};
use super::runtime::{self, Library};
use super::scope::{Namespace, Scope};
use super::syntax::ast;
pub use super::tree::Parameter;
use super::tree::Signature;
use super::typing::{self, Definitions};
use crate::base::{Diagnostic, Diagnostics, SourceMap, Span, Type};
use crate::ir::{Function, Module, Symbol};
use crate::options::{Options, Product};

/// A `foreign "C"` procedure of the program, as a C header would declare it.
pub struct CEntry {
    pub symbol: Symbol,
    pub parameters: Vec<Parameter>,
    pub result: Option<Type>,
}

pub struct Lowered {
    pub module: Module,
    pub unbounded: Unbounded,
    pub c_entries: Vec<CEntry>,
    pub c_stacks: Vec<CStack>,
    /// Whether the program passes a float to or from C, and so depends on the float ABI.
    pub passes_c_floats: bool,
}

/// Gives `None` if there is any error, counting those already in `diagnostics`.
pub fn lower_program(
    program: &[ast::File],
    library: &Library,
    options: &Options,
    sources: &mut SourceMap,
    diagnostics: &mut Diagnostics,
) -> Option<Lowered> {
    let mut scope = Scope::new(program, library, options, sources, std::mem::take(diagnostics));
    let main = request_roots(&mut scope);
    let mut outside_versions = Vec::new();
    let (functions, facts, signatures) = lower_queue(&mut scope, |scope, program| {
        let is_live = features::configure_runtime(scope, program);
        handlers::warn_of_strays(scope, program, &is_live);
        // Features can exclude one another, so the runtime as first declared may have lacked a root.
        request_runtime_roots(scope);
        outside_versions = outside::request_versions(scope);
    });
    let (mut passes_c_floats, callees) = (scope.passes_c_floats, std::mem::take(&mut scope.callees));
    *diagnostics = std::mem::take(&mut scope.diagnostics);
    let mut module = Module { globals: scope.into_globals(), functions };

    let named = || callees.values().flatten().filter_map(|it| Some((it.service?, it.symbol)));
    let printing_waits = named().any(|(service, _)| service.name == "print_to");
    let services: Vec<_> = named().map(|(service, symbol)| service.promise(symbol, printing_waits)).collect();
    let findings = check::check_module(&mut module, &facts, &services, options, diagnostics);
    if diagnostics.has_errors() {
        return None;
    }

    let mut c_entries = Vec::new();
    for ((function, facts), signature) in module.functions.iter_mut().zip(&facts).zip(signatures) {
        let symbol = function.symbol;
        let Some(callee) = callees[symbol].filter(|callee| callee.source.is_foreign()) else { continue };
        let result = foreign::settle_result(function, facts, findings.returns[symbol], options);
        if callee.unit.namespace == Namespace::Program {
            let written = || facts.typed_results.iter().copied().chain(findings.typed_results[symbol]);
            let typed = |scalar| written().find(|ty| ty.scalar() == scalar);
            let given = result.map(|scalar| typed(scalar).unwrap_or(Type::Plain(scalar)));
            let result = signature.results.as_ref().map_or(given, |declared| declared.first().copied());
            passes_c_floats |= result.is_some_and(Type::is_float);
            c_entries.push(CEntry { symbol, parameters: signature.parameters.clone().unwrap_or_default(), result });
        }
    }
    missing_results::default_to_zero(&mut module, main, &findings, options.product);
    module.functions.par_iter_mut().zip(&facts).for_each(|(function, facts)| cleanup::clean_up(function, facts));
    let effects = check::EffectSummaries::new(&module, &services, options.product);
    diagnostics.extend(frames::decide(&mut module, &facts, &findings, &effects));
    outside::use_versions(&mut module, &outside_versions);
    Some(Lowered { module, unbounded: findings.unbounded, c_entries, c_stacks: findings.c_stacks, passes_c_floats })
}

/// Queues the whole program and the runtime's roots, and marks what is used from outside. Gives `main`.
fn request_roots(scope: &mut Scope) -> Option<Symbol> {
    let product = scope.options.product;
    let mut exported = scope.request_all(Namespace::Program);
    let main = scope.shared(Namespace::Program, "main");
    match product {
        Product::Image => {
            check_main(scope, main);
            exported = scope.request_handlers();
            exported.extend(main);
        }
        Product::Runtime => exported = scope.request_all(Namespace::Runtime),
        Product::Object => {}
    }
    exported.into_iter().for_each(|symbol| scope.globals.symbols[symbol].exported = true);
    request_runtime_roots(scope);
    main
}

fn request_runtime_roots(scope: &mut Scope) {
    for name in runtime::roots(scope.options.product) {
        if let Some(symbol) = scope.shared(Namespace::Runtime, name) {
            scope.globals.symbols[symbol].exported = true;
        }
    }
}

fn check_main(scope: &mut Scope, main: Option<Symbol>) {
    const NO_ARGUMENTS: &str = "`main` is given no arguments, so this holds no value";
    const HELP: &str = "write `main() { ... }`";
    let fault = match main.map(|main| (scope.globals.symbols[main].span, scope.callees[main])) {
        Some((_, Some(main))) if !main.source.is_foreign() => match main.source.parameters.as_deref() {
            Some([first, ..]) => {
                Diagnostic::warning(first.name.as_ref().map_or(Span::default(), |it| it.span), NO_ARGUMENTS).help(HELP)
            }
            _ => return,
        },
        Some((span, _)) => Diagnostic::error(span, "`main` must be a Cmm procedure").help(HELP),
        None if scope.is_partial => return,
        None => match scope.hidden_definition("main") {
            Some((span, _)) => Diagnostic::error(span, "`main` cannot be `static`"),
            None => Diagnostic::error(Span::default(), "the program has no `main`")
                .help("write `main() { ... }`, or make an object to link with other code with `-c`"),
        },
    };
    scope.diagnostics.push(fault);
}

/// Data goes first. Then come the program's procedures, from which `configure` makes an image's runtime.
fn lower_queue(
    scope: &mut Scope,
    mut configure: impl FnMut(&mut Scope, &[Function]),
) -> (Vec<Function>, Vec<Facts>, Vec<Rc<Signature>>) {
    let (mut lowered, mut known) = (<(Vec<_>, Vec<_>, Vec<_>)>::default(), Definitions::default());
    let mut must_configure = scope.options.product == Product::Image;
    loop {
        typing::define_data(scope, &mut known);
        let is_program_done =
            scope.waiting_procedures.front().is_none_or(|next| next.unit.namespace != Namespace::Program);
        if is_program_done && std::mem::take(&mut must_configure) {
            typing::name_handlers(scope, &mut known);
            configure(scope, &lowered.0);
            continue;
        }
        let Some(procedure) = scope.next_procedure() else {
            typing::finish(scope, &known);
            return lowered;
        };
        let tree = typing::type_procedure(scope, &mut known, procedure);
        let (function, facts) = procedure::lower_procedure(scope, procedure, &tree);
        lowered.extend([(function, facts, tree.signature)]);
    }
}
