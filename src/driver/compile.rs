//! One compilation, from sources to an assembled program.

use std::path::PathBuf;

use rayon::prelude::*;

use super::cli::{ChipArgs, CommonArgs};
use super::macros::{self, Platform};
use super::{Failure, c_stacks, gcc_flags, promises, real_chip, settings, wants_colour};
use crate::backend::code::Procedure;
use crate::base::{Diagnostic, Diagnostics, SourceMap, Span};
use crate::front::check::CStack;
use crate::front::lower::{self, Lowered};
use crate::front::runtime::Library;
use crate::front::script;
use crate::front::syntax::ast::File;
use crate::front::syntax::{self, Input, ParseOptions};
use crate::ir::{Convention, Function, Globals, SectionKind};
use crate::object::asm::{self, Section};
use crate::object::program::Program;
use crate::options::{Options, Product};
use crate::pipeline;
use crate::target::abi::RUNTIME_CALL_BUDGET;
use crate::target::boards::Board;
use crate::target::chip::Chip;

/// The sources of a compilation and what has been said of them.
pub struct Compilation<'a> {
    pub args: &'a CommonArgs,
    pub options: Options,
    pub sources: SourceMap,
    diagnostics: Diagnostics,
}

impl<'a> Compilation<'a> {
    pub fn new(args: &'a CommonArgs, product: Product) -> Result<Self, Failure> {
        let options = settings::options(args, product)?;
        let mut diagnostics = Diagnostics::default();
        let lost = args.code.no_effect.iter().filter(|flag| product == Product::Image || flag.starts_with("-Wp,"));
        diagnostics.extend(lost.filter_map(|flag| {
            let help = format!("write {}", gcc_flags::counterpart(flag)?);
            Some(Diagnostic::warning(Span::default(), format!("`{flag}` has no effect")).help(help))
        }));
        Ok(Self { args, options, sources: SourceMap::default(), diagnostics })
    }

    /// For an image, and the board that it is known to be for. Reads the linker scripts.
    pub fn choose_chip(&mut self, args: &ChipArgs, board: Option<&Board>) -> Result<(), Failure> {
        let mut map = None;
        if !args.scripts.is_empty() {
            let read = script::read(&args.scripts, [args.flash, args.ram], &mut self.sources, &mut self.diagnostics);
            map = Some(read.ok_or_else(|| self.refusal(&self.diagnostics))?);
        }
        self.options.chip = Some(settings::chip(args, board, map)?);
        Ok(())
    }

    /// That of an image.
    pub fn chip(&self) -> &Chip {
        self.options.chip.as_ref().expect("an image has a chip")
    }

    fn parse_options(&self) -> ParseOptions<'static> {
        let CommonArgs { include_dirs, system_dirs, first_files, defines, undefines, .. } = self.args;
        ParseOptions {
            include_dirs: [&include_dirs[..], system_dirs].concat(),
            first_files: first_files.clone(),
            defines: [&macros::for_program(self.options.target)[..], defines].concat(),
            undefines: undefines.clone(),
            ..ParseOptions::default()
        }
    }

    pub fn parse(&mut self, paths: &[PathBuf]) -> Vec<File> {
        let (options, inputs) = (self.parse_options(), paths.iter().map(|path| Input::Path(path)));
        inputs.map(|input| syntax::parse_file(input, &options, &mut self.sources, &mut self.diagnostics)).collect()
    }

    /// The same for an image whose core an SVD file may name. That can change the predefined macros.
    pub fn parse_for_chip(&mut self, paths: &[PathBuf]) -> Result<Vec<File>, Failure> {
        let (earlier, mut files) = (self.diagnostics.clone(), self.parse(paths));
        let (args, assumed, mut said) = (&self.args.target, self.options.target, Diagnostics::default());
        if let Some(core) = real_chip::core_of_chip(&files, &self.sources, args, assumed, &mut said) {
            self.options.target = settings::target_with(core, args)?;
        }
        if macros::for_program(self.options.target) != macros::for_program(assumed) {
            self.diagnostics = earlier;
            files = self.parse(paths);
        }
        self.diagnostics.extend(said.iter().cloned());
        Ok(files)
    }

    pub fn preprocess(&mut self, paths: &[PathBuf], warn: impl FnOnce(&str)) -> Result<String, Failure> {
        let (options, inputs) = (self.parse_options(), paths.iter().map(|path| Input::Path(path)));
        let text = inputs
            .map(|input| syntax::preprocessed(input, &options, &mut self.sources, &mut self.diagnostics))
            .collect();
        self.judge(self.diagnostics.clone(), Some(text), warn)
    }

    /// Warnings go to `warn`; if there are errors, they go with those.
    pub fn check(&mut self, files: &[File], platform: Platform, warn: impl FnOnce(&str)) -> Result<Lowered, Failure> {
        let mut diagnostics = std::mem::take(&mut self.diagnostics);
        // If a file could not be read at all, its definitions are unknown, and further errors would be noise.
        if diagnostics.has_errors() && files.iter().any(|file| file.items.is_empty()) {
            return Err(self.refusal(&diagnostics));
        }
        let defines = macros::for_runtime(&self.options, platform, &self.args.defines);
        let library = Library::new(self.options.product, defines, &mut self.sources, &mut diagnostics);
        let lowered = pipeline::caught("lower", None, || {
            lower::lower_program(files, &library, &self.options, &mut self.sources, &mut diagnostics)
        })?;
        self.judge(diagnostics, lowered, warn)
    }

    /// The one check that needs finished code.
    pub fn check_c_stacks(&self, program: &Program, stacks: &[CStack], warn: impl FnOnce(&str)) -> Result<(), Failure> {
        if stacks.is_empty() { Ok(()) } else { self.judge(c_stacks::check(program, stacks), Some(()), warn) }
    }

    /// Gives what has been made, unless there is an error or a warning that counts as one.
    pub fn judge<T>(
        &self,
        mut diagnostics: Diagnostics,
        made: Option<T>,
        warn: impl FnOnce(&str),
    ) -> Result<T, Failure> {
        if self.args.messages.drop_warnings {
            diagnostics.drop_warnings();
        } else if self.args.messages.deny_warnings {
            diagnostics.deny_warnings();
        }
        let made = made.filter(|_| !diagnostics.has_errors()).ok_or_else(|| self.refusal(&diagnostics))?;
        warn(&self.render(&diagnostics));
        Ok(made)
    }

    /// Also gives the procedures as they were before instruction selection. For any product but an image, the program
    /// holds only what other objects can reach.
    pub fn assemble(&self, lowered: Lowered) -> Result<(Program, Vec<Function>), Failure> {
        let Lowered { mut module, passes_c_floats, .. } = lowered;
        let product = self.options.product;
        if product != Product::Image {
            export_named_sections(&mut module.globals);
        }
        let procedures = pipeline::compile(&mut module, &self.options)?;
        let broken = promises::broken(&module);
        if broken.has_errors() {
            return Err(self.refusal(&broken));
        }
        let mut globals = module.globals;
        if product != Product::Image {
            asm::respell_symbols(&mut globals);
        }
        let assembled = procedures.par_iter().map(|procedure| {
            pipeline::caught("assemble", Some(&procedure.name), || asm::assemble(procedure, &globals, &self.options))
        });
        let mut sections = assembled.collect::<Vec<_>>().into_iter().collect::<Result<Vec<Section>, _>>()?;
        sections.extend(asm::data_sections(&globals).into_iter().map(|(_, section)| section));
        let mut program = Program { globals, procedures, sections, passes_c_floats };
        if product != Product::Image {
            program.keep_only(program.exported_sections());
        }
        if product == Product::Runtime {
            check_call_budget(&program)?;
        }
        Ok((program, module.functions))
    }

    /// Every file that has been read.
    pub fn inputs(&self) -> Vec<PathBuf> {
        self.sources.files_read().into_iter().map(PathBuf::from).chain(self.args.other_inputs.clone()).collect()
    }

    pub fn refusal(&self, diagnostics: &Diagnostics) -> Failure {
        Failure::Refused(self.render(diagnostics))
    }

    fn render(&self, diagnostics: &Diagnostics) -> String {
        let colour = wants_colour(self.args.messages.color, &std::io::stderr());
        diagnostics.render(&self.sources, self.args.messages.error_format, colour)
    }
}

/// A linker script may gather a named section, as it does a vector table, though no code refers to it.
fn export_named_sections(globals: &mut Globals) {
    let named = globals.data.iter().filter(|(_, data)| matches!(data.section, SectionKind::Named(_)));
    Vec::from_iter(named.map(|(block, _)| block)).into_iter().for_each(|block| globals.keep_block(block));
}

/// Objects set aside a fixed amount of stack for any bounded call into the archive.
fn check_call_budget(program: &Program) -> Result<(), Failure> {
    for Procedure { name, symbol, convention, stack_need, .. } in &program.procedures {
        let is_callable = *convention == Convention::Cmm && program.globals.symbols[*symbol].exported;
        if is_callable && let Some(need) = stack_need.filter(|&need| need > RUNTIME_CALL_BUDGET) {
            let message = format!("the runtime's `{name}` needs {need} bytes of stack, over {RUNTIME_CALL_BUDGET}");
            return Err(Failure::Internal(message));
        }
    }
    Ok(())
}
