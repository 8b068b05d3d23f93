//! One compilation, from sources to an assembled program.

use std::path::PathBuf;

use rayon::prelude::*;

use super::Failure;
use super::cli::{CommonArgs, ErrorFormat};
use super::header::{self, Declarations};
use super::macros::{self, Platform};
use super::stack_report::{self, Root};
use super::{settings, wants_colour};
use crate::asm::{self, Section};
use crate::diagnostic::{Diagnostics, Format, Style};
use crate::ir::{Convention, Module, SectionKind, abi};
use crate::link::{self, Program};
use crate::lower::{self, Lowered};
use crate::options::{Options, Product};
use crate::pipeline::{self, Outcome};
use crate::runtime;
use crate::source::SourceMap;
use crate::syntax::{self, Input, ParseOptions, ast};

/// The sources of a compilation and what has been said of them.
pub struct Session<'a> {
    pub args: &'a CommonArgs,
    pub options: Options,
    pub sources: SourceMap,
    diagnostics: Diagnostics,
}

/// A program that has passed all checks.
pub struct Checked {
    pub declarations: Declarations,
    pub stack_roots: Vec<Root>,
    module: Module,
    passes_c_floats: bool,
}

impl<'a> Session<'a> {
    pub fn new(args: &'a CommonArgs, product: Product) -> Result<Self, Failure> {
        let options = settings::options(args, product)?;
        Ok(Self { args, options, sources: SourceMap::default(), diagnostics: Diagnostics::default() })
    }

    pub fn parse(&mut self, paths: &[PathBuf]) -> Vec<ast::File> {
        let options = ParseOptions {
            include_dirs: self.args.include_dirs.clone(),
            defines: [macros::for_program(self.options.target), self.args.defines.clone()].concat(),
            undefines: self.args.undefines.clone(),
            ..ParseOptions::default()
        };
        let parse = |path: &PathBuf| syntax::parse_file(Input::Path(path), &options, &mut self.sources, &mut self.diagnostics);
        paths.iter().map(parse).collect()
    }

    /// Warnings go to `warn`; if there are errors, they go with those.
    pub fn check(&mut self, files: &[ast::File], platform: Platform, warn: &mut dyn FnMut(&str)) -> Result<Checked, Failure> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        // What a file that could not be read at all would have defined is anybody's guess.
        if diagnostics.has_errors() && files.iter().any(|file| file.items.is_empty()) {
            return Err(self.refusal(&diagnostics));
        }
        let defines = macros::for_runtime(&self.options, platform, &self.args.defines);
        let runtime = runtime::parse(self.options.product, files, defines, &mut self.sources, &mut diagnostics);
        let lowered = pipeline::guarded("lower", None, || {
            Ok(lower::lower_program(files, &[runtime], &self.options, &mut diagnostics))
        })?;
        if self.args.messages.drop_warnings {
            diagnostics.drop_warnings();
        } else if self.args.messages.deny_warnings {
            diagnostics.deny_warnings();
        }
        let lowered = lowered.filter(|_| !diagnostics.has_errors()).ok_or_else(|| self.refusal(&diagnostics))?;
        warn(&self.render(&diagnostics));
        let (declarations, stack_roots) = (header::declarations(&lowered), stack_report::roots(&lowered));
        let Lowered { module, passes_c_floats, .. } = lowered;
        Ok(Checked { declarations, stack_roots, module, passes_c_floats })
    }

    /// The program after a pass.
    pub fn listing(&self, mut checked: Checked, pass: &str) -> Result<String, Failure> {
        match pipeline::compile(&mut checked.module, &self.options, Some(pass))? {
            Outcome::Listing(text) => Ok(text),
            Outcome::Code(_) => Err(Failure::Internal(format!("the pass `{pass}` gave no listing"))),
        }
    }

    /// For any product but an image, gives only what other objects can reach.
    pub fn assemble(&self, checked: Checked) -> Result<Program, Failure> {
        let Checked { mut module, passes_c_floats, .. } = checked;
        let product = self.options.product;
        if product != Product::Image {
            export_what_named_sections_hold(&mut module);
        }
        let Outcome::Code(mut procedures) = pipeline::compile(&mut module, &self.options, None)? else {
            return Err(Failure::Internal("the passes gave no code".into()));
        };
        let indirect_jumpers = link::indirect_jumpers(&module.functions);
        let mut globals = module.globals;
        procedures.extend(runtime::stubs(&mut globals, product));
        let assembled = procedures.par_iter().map(|procedure| {
            pipeline::guarded("assemble", Some(&procedure.name), || Ok(asm::assemble(procedure, &globals, &self.options)))
        });
        let mut sections = assembled.collect::<Vec<_>>().into_iter().collect::<Result<Vec<Section>, _>>()?;
        let first_data = sections.len();
        sections.extend(asm::data_sections(&globals).into_iter().map(|(_, section)| section));
        let mut program = Program { globals, procedures, sections, passes_c_floats, indirect_jumpers };
        if product != Product::Image {
            let (symbols, data) = (&program.globals.symbols, &program.globals.data);
            let is_exported = |&index: &usize| link::labels(&program.sections[index]).any(|label| symbols[label].exported);
            let named = data.values().enumerate().filter(|(_, block)| matches!(block.section, SectionKind::Named(_)));
            let exported = (0..program.sections.len()).filter(is_exported);
            let roots: Vec<usize> = exported.chain(named.map(|(index, _)| first_data + index)).collect();
            program.keep_only(roots);
        }
        if product == Product::Runtime {
            check_call_budget(&program)?;
        }
        Ok(program)
    }

    pub fn refusal(&self, diagnostics: &Diagnostics) -> Failure {
        Failure::Refused(self.render(diagnostics))
    }

    fn render(&self, diagnostics: &Diagnostics) -> String {
        let messages = &self.args.messages;
        let format = if messages.error_format == ErrorFormat::Short { Format::Short } else { Format::Full };
        diagnostics.render(&self.sources, Style { format, colour: wants_colour(messages.color, &std::io::stderr()) })
    }
}

/// A linker script may gather a named section, as it does a table of constructors, though no symbol leads to it.
fn export_what_named_sections_hold(module: &mut Module) {
    let named = module.globals.data.values().filter(|block| matches!(block.section, SectionKind::Named(_)));
    for address in named.flat_map(|block| &block.addresses) {
        module.globals.symbols[address.symbol].exported = true;
    }
}

/// Objects set aside a fixed amount of stack for any bounded call into the archive.
fn check_call_budget(program: &Program) -> Result<(), Failure> {
    let callable = program.procedures.iter().filter(|procedure| {
        procedure.convention == Convention::Cmm && program.globals.symbols[procedure.symbol].exported
    });
    for procedure in callable {
        if let Some(need) = procedure.stack_need.filter(|&need| need > abi::RUNTIME_CALL_BUDGET) {
            let (name, budget) = (&procedure.name, abi::RUNTIME_CALL_BUDGET);
            return Err(Failure::Internal(format!("the runtime's `{name}` needs {need} bytes of stack, over {budget}")));
        }
    }
    Ok(())
}
