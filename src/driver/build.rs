//! Compiling Cmm from a Cargo build script.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::cli::{self, Command};
use super::commands::{self, RUNTIME_LIBRARY};
use super::output::{self, cannot_write};
use super::{Failure, on_compiler_threads};
use crate::object::elf;

/// Compiles Cmm sources into a static library from a build script, and tells Cargo to link it and the runtime.
///
/// The core, float ABI, optimisation level and debugging information follow Cargo's target and profile unless they are
/// set. No other tool is needed.
///
/// ```no_run
/// cmmc::Build::new().file("src/filter.cmm").define("TAPS", "32").compile("filter");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build {
    files: Vec<PathBuf>,
    preprocessor: Vec<OsString>,
    flags: Vec<OsString>,
    target: Option<String>,
    out_dir: Option<PathBuf>,
    quiet: bool,
}

impl Build {
    /// A build with no files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a source. All are compiled together.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.files([path])
    }

    /// Adds several sources.
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Self {
        self.files.extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds a folder in which `#include` looks.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.preprocessor.extend(["-I".into(), folder.as_ref().into()]);
        self
    }

    /// Defines a macro, as 1 if it has no body.
    pub fn define<'a>(&mut self, name: &str, body: impl Into<Option<&'a str>>) -> &mut Self {
        self.preprocessor.push(format!("-D{name}={}", body.into().unwrap_or("1")).into());
        self
    }

    /// Adds an option of the `cmmc` command for code or messages, such as `-mcpu=cortex-m7` or `-Werror`. It overrides
    /// what the target and profile imply.
    pub fn flag(&mut self, flag: impl AsRef<OsStr>) -> &mut Self {
        self.flags.push(flag.as_ref().to_owned());
        self
    }

    /// Sets the optimisation level: 0 to 3, or `"s"`.
    pub fn opt_level(&mut self, level: impl std::fmt::Display) -> &mut Self {
        self.flag(format!("-O{level}"))
    }

    /// Sets whether debugging information is written.
    pub fn debug(&mut self, debug: bool) -> &mut Self {
        self.flag(if debug { "-g" } else { "-g0" })
    }

    /// Sets the Rust target, such as `thumbv7em-none-eabihf`, in place of Cargo's `TARGET`.
    pub fn target(&mut self, target: &str) -> &mut Self {
        self.target = Some(target.to_owned());
        self
    }

    /// Sets the folder to write to, in place of Cargo's `OUT_DIR`.
    pub fn out_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.out_dir = Some(folder.as_ref().to_owned());
        self
    }

    /// Sets whether Cargo is told what to link, when to run the script again and of warnings. The default is true.
    pub fn cargo_metadata(&mut self, wanted: bool) -> &mut Self {
        self.quiet = !wanted;
        self
    }

    /// As [`try_compile`](Self::try_compile), but on failure shows the messages and ends the process.
    pub fn compile(&self, name: &str) {
        if let Err(error) = self.try_compile(name) {
            output::print_to_stderr(&error.to_string());
            std::process::exit(1);
        }
    }

    /// Writes `libNAME.a`, `NAME.h`, `libcmmrt.a` and `cmm_runtime.h`.
    ///
    /// # Errors
    /// The error's text is what the `cmmc` command would have printed.
    pub fn try_compile(&self, name: &str) -> io::Result<()> {
        on_compiler_threads(|| self.write_libraries(name)).map_err(|failure| io::Error::other(failure.report().1))
    }

    fn write_libraries(&self, name: &str) -> Result<(), Failure> {
        if name.is_empty() || name == RUNTIME_LIBRARY || name.contains(std::path::is_separator) {
            return Err(Failure::Usage(format!("`{name}` cannot name the library")));
        }
        let folder = self.out_dir.clone().or_else(|| env::var_os("OUT_DIR").map(PathBuf::from));
        let folder = folder.ok_or_else(|| Failure::Usage("outside a build script, set `out_dir`".into()))?;
        let flags = [self.implied_flags()?, self.flags.clone()].concat();
        let (member, header) = (format!("{name}.o"), folder.join(format!("{name}.h")));
        let object = folder.join(&member);
        let mut warnings = String::new();
        let mut warn = |text: &str| warnings += text;

        let files: Vec<OsString> = self.files.iter().map(OsString::from).collect();
        let own = ["-c".into(), "-o".into(), object.clone().into(), "--header".into(), header.into(), "--".into()];
        let compile = parse([&flags, &self.preprocessor, &own[..], &files].concat())?.compile;
        fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        let read = commands::compile(&compile, &mut warn)?;
        let bytes = fs::read(&object).map_err(cannot_write(&object))?;
        let archive = elf::archive(&[(&member, bytes)]).map_err(Failure::Internal)?;
        output::write(&[(folder.join(format!("lib{name}.a")), archive)], &read)?;
        let own = ["runtime".into(), "-o".into(), folder.clone().into()];
        if let Some(Command::Runtime(mut runtime)) = parse([&own[..], &flags].concat())?.command {
            runtime.common.other_inputs.clone_from(&read);
            commands::runtime(&runtime, &mut warn)?;
        }

        if self.quiet {
            output::print_to_stderr(&warnings);
            return Ok(());
        }
        let mut metadata = vec![format!("rustc-link-search=native={}", folder.display())];
        metadata.extend([name, RUNTIME_LIBRARY].map(|library| format!("rustc-link-lib=static={library}")));
        metadata.extend(read.iter().map(|path| format!("rerun-if-changed={}", path.display())));
        metadata.extend(warnings.lines().map(|line| format!("warning={line}")));
        if let Some(line) = metadata.iter().find(|line| line.contains('\n')) {
            return Err(Failure::System(format!("Cargo cannot be told of a name with a line break: {line:?}")));
        }
        output::print(metadata.iter().map(|line| format!("cargo::{line}\n")).collect::<String>())
    }

    /// From Cargo's target and profile.
    fn implied_flags(&self) -> Result<Vec<OsString>, Failure> {
        let target = self.target.clone().or_else(|| env::var("TARGET").ok()).unwrap_or_default();
        let cpu = match target.split('-').next() {
            Some("thumbv7em") => Some("-mcpu=cortex-m4"),
            Some("thumbv7m") => Some("-mcpu=cortex-m3"),
            // The target does not promise the DSP instructions.
            Some("thumbv8m.main") => Some("-mcpu=cortex-m33+nodsp"),
            _ => None,
        };
        if cpu.is_none() && !self.flags.iter().any(|flag| flag.to_string_lossy().starts_with("-mcpu=")) {
            let known = "thumbv7m, thumbv7em and thumbv8m.main";
            return Err(Failure::Usage(format!("cannot compile for the target `{target}`; cmmc knows {known}")));
        }
        let mut flags: Vec<OsString> = cpu.into_iter().map(OsString::from).collect();
        if target.ends_with("eabihf") {
            let fpu = if target.starts_with("thumbv8m") { "-mfpu=fpv5-sp-d16" } else { "-mfpu=fpv4-sp-d16" };
            flags.extend(["-mfloat-abi=hard".into(), fpu.into()]);
        }
        flags.extend(env::var("OPT_LEVEL").ok().map(|level| format!("-O{level}").into()));
        flags.extend(env::var("DEBUG").is_ok_and(|debug| debug != "false").then(|| "-g".into()));
        Ok(flags)
    }
}

fn parse(words: Vec<OsString>) -> Result<cli::Cli, Failure> {
    cli::parse(words).map_err(|error| Failure::Refused(super::gcc_flags::respell(error.render().to_string(), "-", "")))
}
