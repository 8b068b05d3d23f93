//! The compilers under comparison, and firmware around what they make.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cycles::{self, Run};
use crate::support::{cmmc, project, succeed};

pub const CLANG: [&str; 4] = ["clang-19", "--target=arm-none-eabi", "-fshort-enums", "-fomit-frame-pointer"];
const GCC: [&str; 1] = ["arm-none-eabi-gcc"];
const M4: [&str; 3] = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=soft"];

/// A C compiler for the Cortex-M4.
pub fn c_compiler(driver: &[&str], level: &str) -> Command {
    let mut command = Command::new(driver[0]);
    command.args(&driver[1..]).args(M4).args([level, "-ffreestanding"]);
    command
}

pub fn cmm_compiler(options: &str) -> Command {
    let mut command = cmmc();
    command.args(M4).args(options.split(' '));
    command
}

/// The bytes of code and data in an ELF file.
pub fn flash_bytes(file: &Path) -> u64 {
    let sizes = succeed(Command::new("arm-none-eabi-size").arg(file));
    sizes.lines().nth(1).unwrap().split_whitespace().take(2).map(|size| size.parse::<u64>().unwrap()).sum()
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_string_lossy().into_owned()
}

pub struct Measured {
    pub run: Run,
    pub bytes: u64,
}

/// The best of GCC and Clang at three levels each.
pub struct BestOfC {
    pub output: String,
    pub cycles: u64,
    pub fastest: String,
    pub bytes: u64,
}

/// A C program that calls one function and prints what it computed; the function comes from each compiler in turn.
pub struct Caller {
    folder: tempfile::TempDir,
    function: &'static str,
}

impl Caller {
    pub fn new(source: &Path, function: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let board = project("samples/board");
        for (source, object) in [(source, "caller.o"), (&board.join("startup.c"), "startup.o")] {
            let mut gcc = c_compiler(&GCC, "-O2");
            succeed(gcc.arg("-I").arg(&board).arg("-c").arg(source).arg("-o").arg(folder.path().join(object)));
        }
        succeed(cmmc().arg("runtime").args(M4).arg("-o").arg(folder.path()));
        Self { folder, function }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn measure(&self, compiler: &mut Command, source: &Path) -> Measured {
        let (object, image) = (self.path("measured.o"), self.path("measured.elf"));
        succeed(compiler.arg("-c").arg(source).arg("-o").arg(&object));
        let mut link = c_compiler(&GCC, "-O2");
        link.args(["-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections,-z,noexecstack", "-T"]);
        link.arg(project("samples/board/mps2.ld")).arg("-o").arg(&image);
        succeed(link.args(["startup.o", "caller.o", "measured.o", "libcmmrt.a"].map(|name| self.path(name))));
        Measured { run: cycles::run(&image, Some(self.function)), bytes: flash_bytes(&object) }
    }

    pub fn best_of_c(&self, source: &Path) -> BestOfC {
        let mut builds = Vec::new();
        for (name, driver) in [("GCC", &GCC[..]), ("Clang", &CLANG)] {
            for level in ["-O2", "-O3", "-Os"] {
                builds.push((format!("{name} {level}"), self.measure(&mut c_compiler(driver, level), source)));
            }
        }
        let (fastest, best) = builds.iter().min_by_key(|(_, build)| build.run.cycles).unwrap();
        assert!(builds.iter().all(|(_, build)| build.run.output == best.run.output), "{} differs", source.display());
        let bytes = builds.iter().map(|(_, build)| build.bytes).min().unwrap();
        BestOfC { output: best.run.output.clone(), cycles: best.run.cycles, fastest: fastest.clone(), bytes }
    }
}
