//! One compilation, from sources to an assembled program.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::cli::{CommonArgs, ErrorFormat};
use super::header::{self, CDeclarations};
use super::macros::{self, Platform};
use super::{Failure, settings, wants_colour};
use crate::base::diagnostic::{Diagnostics, Format, Style};
use crate::base::source::SourceMap;
use crate::driver::report::stacks::{self, Root};
use crate::front::lower::{self, Lowered};
use crate::front::runtime::Library;
use crate::front::syntax::{self, Input, ParseOptions, ast};
use crate::ir::{Convention, Definition, Function, Globals, Linkage, Module, SectionKind, SymbolInfo};
use crate::object::asm::{self, Section};
use crate::object::program::Program;
use crate::options::{Options, Product};
use crate::pipeline;
use crate::target::abi;

/// The sources of a compilation and what has been said of them.
pub struct Compilation<'a> {
    pub args: &'a CommonArgs,
    pub options: Options,
    pub sources: SourceMap,
    diagnostics: Diagnostics,
}

/// A program that has passed all checks.
pub struct Checked {
    pub declarations: CDeclarations,
    pub stack_roots: Vec<Root>,
    module: Module,
    passes_c_floats: bool,
}

impl<'a> Compilation<'a> {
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
        let parse =
            |path: &PathBuf| syntax::parse_file(Input::Path(path), &options, &mut self.sources, &mut self.diagnostics);
        paths.iter().map(parse).collect()
    }

    /// Warnings go to `warn`; if there are errors, they go with those.
    pub fn check(
        &mut self,
        files: &[ast::File],
        platform: Platform,
        warn: &mut dyn FnMut(&str),
    ) -> Result<Checked, Failure> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        // If a file could not be read at all, its definitions are unknown, and further errors would be noise.
        if diagnostics.has_errors() && files.iter().any(|file| file.items.is_empty()) {
            return Err(self.refusal(&diagnostics));
        }
        let defines = macros::for_runtime(&self.options, platform, &self.args.defines);
        let library = Library::new(self.options.product, defines, &mut self.sources, &mut diagnostics);
        let lowered = pipeline::guarded("lower", None, || {
            Ok(lower::lower_program(files, &library, &self.options, &mut self.sources, &mut diagnostics))
        })?;
        if self.args.messages.drop_warnings {
            diagnostics.drop_warnings();
        } else if self.args.messages.deny_warnings {
            diagnostics.deny_warnings();
        }
        let (Some(lowered), false) = (lowered, diagnostics.has_errors()) else {
            return Err(self.refusal(&diagnostics));
        };
        warn(&self.render(&diagnostics));
        let (declarations, stack_roots) = (header::declarations(&lowered), stacks::roots(&lowered));
        let Lowered { module, passes_c_floats, .. } = lowered;
        Ok(Checked { declarations, stack_roots, module, passes_c_floats })
    }

    /// The program after a pass.
    pub fn listing(&self, mut checked: Checked, pass: &str) -> Result<String, Failure> {
        Ok(pipeline::listing(&mut checked.module, &self.options, pass)?)
    }

    /// For any product but an image, gives only what other objects can reach.
    pub fn assemble(&self, checked: Checked) -> Result<Program, Failure> {
        Ok(self.assemble_keeping_ssa(checked)?.0)
    }

    /// Also gives the procedures as they were before instruction selection.
    pub fn assemble_keeping_ssa(&self, checked: Checked) -> Result<(Program, Vec<Function>), Failure> {
        let Checked { mut module, passes_c_floats, .. } = checked;
        let product = self.options.product;
        if product != Product::Image {
            export_named_sections(&mut module.globals);
        }
        let procedures = pipeline::compile(&mut module, &self.options)?;
        let mut globals = module.globals;
        if product != Product::Image {
            asm::respell_symbols(&mut globals);
        }
        let assembled = procedures.par_iter().map(|procedure| {
            pipeline::guarded("assemble", Some(&procedure.name), || {
                Ok(asm::assemble(procedure, &globals, &self.options))
            })
        });
        let mut sections = assembled.collect::<Vec<_>>().into_iter().collect::<Result<Vec<Section>, _>>()?;
        sections.extend(asm::data_sections(&globals).into_iter().map(|(_, section)| section));
        let mut program = Program { globals, procedures, sections, passes_c_floats };
        if product != Product::Image {
            let sections = program.defining_sections();
            let exported = program.globals.symbols.iter().filter(|(_, info)| info.exported);
            let roots: Vec<usize> = exported.filter_map(|(symbol, _)| sections[symbol]).collect();
            program.keep_only(roots);
        }
        if product == Product::Runtime {
            check_call_budget(&program)?;
        }
        Ok((program, module.functions))
    }

    /// Every file that has been read.
    pub fn inputs(&self) -> Vec<&Path> {
        let others = self.args.other_inputs.iter().map(PathBuf::as_path);
        self.sources.files_read().into_iter().chain(others).collect()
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

/// A linker script may gather a named section, as it does a vector table, though no code refers to it.
fn export_named_sections(globals: &mut Globals) {
    for (block, data) in globals.data.iter().filter(|(_, data)| matches!(data.section, SectionKind::Named(_))) {
        globals.symbols.push(SymbolInfo {
            name: format!("{block}..start"),
            linkage: Linkage::Local,
            definition: Definition::Data { block, offset: 0 },
            exported: true,
            span: data.span,
        });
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
            return Err(Failure::Internal(format!(
                "the runtime's `{name}` needs {need} bytes of stack, over {budget}"
            )));
        }
    }
    Ok(())
}
