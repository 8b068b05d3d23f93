//! Objects and the runtime archive inside C firmware.

use std::path::Path;

use crate::support::project;
use crate::workspace::{M4_BOARD, Workspace, printed};

pub const GCC: &str = "arm-none-eabi-gcc";
/// Clang marks its objects' stacks as not executable and GCC's libraries do not, which GNU ld warns of.
const CLANG: &str = "clang-19 --target=arm-none-eabi -fshort-enums -ffreestanding";
const LINKERS: [&str; 2] = ["bfd", "lld"];

/// C firmware for one processor, with the start-up code and linker script of `samples/board`.
pub struct Firmware {
    pub folder: Workspace,
    flags: String,
    board: &'static str,
}

impl Firmware {
    pub fn new(folder: Workspace, core: &str, abi: &str) -> Self {
        let (board, flash, ram) = match core {
            "m3" => ("mps2-an385", "0x00000000", "0x20000000"),
            "m4" => (M4_BOARD, "0x00000000", "0x20000000"),
            "m7" => ("mps2-an500", "0x00000000", "0x20000000"),
            "m33" => ("mps2-an505", "0x10000000", "0x38000000"),
            _ => ("mps3-an547", "0x00000000", "0x20000000"),
        };
        let board_file = |name| std::fs::read_to_string(project("samples/board").join(name)).unwrap();
        let script =
            board_file("mps2.ld").replace("0x00000000", flash).replace("0x20000000", ram).replace("4M", "512K");
        folder
            .write("board.ld", script)
            .write("board.h", board_file("board.h"))
            .write("startup.c", board_file("startup.c"));
        // GCC looks for the linker under this name.
        folder.succeed("ln -s \"$(command -v ld.lld-19)\" ld.lld");
        Self { folder, flags: format!("-mcpu=cortex-{core} -mthumb -mfloat-abi={abi}"), board }
    }

    pub fn m4(sources: &[&str]) -> Self {
        Self::new(Workspace::with(sources), "m4", "soft")
    }

    pub fn cmmc(&self, arguments: &str) -> &Self {
        self.folder.succeed(&format!("cmmc {arguments} {}", self.flags));
        self
    }

    pub fn compile_c(&self, compiler: &str, sources: &str) -> &Self {
        self.folder.succeed(&format!("{compiler} {} -O2 -Wall -c startup.c {sources}", self.flags));
        self
    }

    fn link_line(&self, linker: &str, inputs: &str) -> String {
        let options = "-nostartfiles --specs=nano.specs -T board.ld -Wl,--gc-sections,--fatal-warnings -B.";
        format!("{GCC} {} {options} -fuse-ld={linker} startup.o {inputs} -o firmware.elf", self.flags)
    }

    /// Links with each linker, and runs the result.
    #[track_caller]
    pub fn expect(&self, inputs: &str, output: &str) {
        for linker in LINKERS {
            self.folder.succeed(&self.link_line(linker, inputs));
            assert_eq!(self.folder.boot("firmware.elf", self.board), printed(output), "{} {linker}", self.flags);
        }
    }

    /// Compiles a C file with GCC, and runs it with these objects.
    #[track_caller]
    pub fn expect_with(&self, c_file: &str, objects: &str, output: &str) {
        self.compile_c(GCC, c_file).expect(&format!("{}.o {objects}", c_file.trim_end_matches(".c")), output);
    }

    /// The output of a C file with objects, which must succeed.
    pub fn output_with(&self, c_file: &str, objects: &str) -> String {
        self.compile_c(GCC, c_file);
        let (status, output) = self.outcome(&format!("{}.o {objects}", c_file.trim_end_matches(".c")));
        assert_eq!(status, 0, "{output}");
        output
    }

    /// Links, runs, and gives the exit status and the output.
    pub fn outcome(&self, inputs: &str) -> (i32, String) {
        self.folder.succeed(&self.link_line("bfd", inputs));
        self.folder.boot("firmware.elf", self.board)
    }

    /// Runs a file of `tests/programs/` under `any_program.o`.
    pub fn expect_of_program(&self, program: &Path) {
        let text = std::fs::read_to_string(program).unwrap();
        let output: String =
            text.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("// out: ")?))).collect();
        self.cmmc(&format!("-c -Dmain=app '{}' -o module.o", program.display()));
        self.expect("-Wl,--defsym=PendSV_Handler=cmm_vector any_program.o module.o libcmmrt.a", &output);
    }
}

fn threads_run_in_firmware(core: &str, abis: &[&str]) {
    for abi in abis {
        let firmware = Firmware::new(Workspace::with(&["hosted.c", "hosted.cmm"]), core, abi);
        firmware.cmmc("-c -g hosted.cmm -o module.o").cmmc("runtime -o .");
        for (compiler, options) in [(GCC, ""), (CLANG, "-Wl,-z,noexecstack")] {
            let inputs = format!("{options} hosted.o module.o libcmmrt.a");
            firmware.compile_c(compiler, "hosted.c").expect(&inputs, "220 500500 10 7\n");
        }
    }
}

#[test]
fn threads_run_in_m3_firmware() {
    threads_run_in_firmware("m3", &["soft"]);
}

#[test]
fn threads_run_in_m4_firmware() {
    threads_run_in_firmware("m4", &["soft", "softfp", "hard"]);
}

#[test]
fn threads_run_in_m7_firmware() {
    threads_run_in_firmware("m7", &["soft", "softfp", "hard"]);
}

#[test]
fn threads_run_in_m33_firmware() {
    threads_run_in_firmware("m33", &["soft", "softfp", "hard"]);
}

#[test]
fn threads_run_in_m55_firmware() {
    threads_run_in_firmware("m55", &["soft", "softfp", "hard"]);
}

const CALLS_MIX: &str = "#include \"board.h\"\n#include \"mix.h\"\nint main(void) { board_print_u32(mix(6, 7)); }\n";

#[test]
fn a_bounded_integer_object_needs_no_runtime_and_suits_every_float_abi() {
    for abi in ["soft", "softfp", "hard"] {
        let firmware = Firmware::new(Workspace::with(&["mix.cmm"]), "m4", abi);
        firmware.folder.write("main.c", CALLS_MIX).succeed("cmmc -c mix.cmm --header mix.h");
        firmware.expect_with("main.c", "mix.o", "85");
    }
}

#[test]
fn gc_sections_drops_what_is_unused() {
    let firmware = Firmware::m4(&["mix.cmm"]);
    firmware.folder.write("main.c", CALLS_MIX);
    firmware.cmmc("-c mix.cmm --header mix.h").cmmc("runtime").compile_c(GCC, "main.c");
    for linker in LINKERS {
        firmware.folder.succeed(&firmware.link_line(linker, "main.o mix.o -Wl,-u,cmm_init libcmmrt.a"));
        for (name, kept) in
            [("mix", true), ("cmm_init", true), ("spare", false), ("spare_table", false), ("cmm_poll", false)]
        {
            assert_eq!(firmware.folder.symbol("firmware.elf", name).is_some(), kept, "{name} under {linker}");
        }
    }
}

#[test]
fn floats_of_the_wrong_abi_fail_to_link() {
    let firmware = Firmware::new(Workspace::new(), "m4", "hard");
    firmware.folder.write("half.cmm", "foreign \"C\" half(float32 x) { return (x / 2.0); }");
    firmware.folder.write("main.c", "float half(float);\nint main(void) { return half(1); }\n");
    firmware.compile_c(GCC, "main.c").folder.succeed("cmmc -c -mcpu=cortex-m4 -mfloat-abi=softfp half.cmm");
    firmware.folder.fail(&firmware.link_line("bfd", "main.o half.o"), 1, &["VFP register arguments"]);
}

/// The same file, as another version of the calling convention would have written it.
fn of_next_version(mut file: Vec<u8>) -> Vec<u8> {
    for marker in [&b"cmmc_calling_convention_"[..], b"__cmm"] {
        let ends: Vec<usize> = (marker.len()..file.len()).filter(|&end| file[..end].ends_with(marker)).collect();
        ends.into_iter().for_each(|end| file[end] += 1);
    }
    file
}

#[test]
fn two_calling_conventions_fail_to_link_with_a_name_that_says_why() {
    let firmware = Firmware::m4(&["mix.cmm"]);
    let folder = &firmware.folder;
    folder.write("main.c", CALLS_MIX).write("other.cmm", "other() { return (1); }");
    folder.write("waits.cmm", "waits() { jump yield(); }");
    firmware.cmmc("-c mix.cmm --header mix.h").cmmc("-c other.cmm").cmmc("-c waits.cmm").cmmc("runtime");
    firmware.expect_with("main.c", "mix.o other.o waits.o libcmmrt.a", "85");
    for name in ["other.o", "libcmmrt.a"] {
        folder.write(name, of_next_version(folder.read(name)));
    }
    for linker in LINKERS {
        for inputs in ["main.o mix.o other.o", "main.o mix.o waits.o libcmmrt.a"] {
            folder.fail(&firmware.link_line(linker, inputs), 1, &["different_calling_convention_versions"]);
        }
    }
}

#[test]
fn code_in_ram_is_reached_through_veneers_with_every_argument_intact() {
    let firmware = Firmware::m4(&["far.cmm"]);
    let script = firmware.folder.text("board.ld").replace("*(.text .text.*)", "*(.text .text.[!f]* .text.f[!a]*)");
    firmware.folder.write("board.ld", script.replace("*(.data .data.*)", "*(.text.far_*) *(.data .data.*)"));
    let main =
        "#include \"board.h\"\nuint32_t both_ways(uint32_t);\nint main(void) { board_print_u32(both_ways(1)); }\n";
    firmware.folder.write("main.c", main);
    for level in ["0", "2", "s"] {
        firmware.cmmc(&format!("-c -O{level} far.cmm")).expect_with("main.c", "far.o", "7690");
        assert!(firmware.folder.symbol("firmware.elf", "far_weigh").unwrap() >= 0x2000_0000);
    }
}

#[test]
fn an_object_has_no_section_that_a_minimal_script_would_misplace() {
    let firmware = Firmware::m4(&["divide.cmm"]);
    let script = firmware.folder.text("board.ld");
    firmware
        .folder
        .write("board.ld", script.lines().filter(|line| !line.contains("exidx")).collect::<Vec<_>>().join("\n"));
    let main = "#include \"board.h\"\nuint32_t divide(void);\nint main(void) { board_print_u32(divide()); }\n";
    firmware.folder.write("main.c", main);
    firmware.cmmc("-c divide.cmm").expect_with("main.c", "divide.o", "1000000007");
    assert!(!firmware.folder.succeed("arm-none-eabi-readelf -SW divide.o").contains(".ARM.ex"));
}

#[test]
fn a_named_section_is_kept_for_the_linker_script() {
    let folder = Workspace::new();
    folder
        .write("a.cmm", "static foreign \"C\" early() { }\nsection \".startup\" { W_ early; }\n")
        .succeed("cmmc -c a.cmm");
    assert!(folder.succeed("arm-none-eabi-objdump -r -j .startup a.o").contains("R_ARM_ABS32"));
    assert!(folder.symbol("a.o", "early").is_some());
}

#[test]
fn c_calls_keep_the_machine_stack_right() {
    let firmware = Firmware::m4(&["c_calls.c", "c_calls.cmm"]);
    firmware.cmmc("runtime");
    for level in ["0", "1", "2", "s"] {
        firmware.cmmc(&format!("-c -O{level} c_calls.cmm -o module.o"));
        let output = "1 100000002\n3 400000005 6\n7 8 9 a0000000b\n1240 21\n";
        assert_eq!(firmware.output_with("c_calls.c", "module.o libcmmrt.a"), output, "at -O{level}");
    }
}

#[test]
fn no_ldrd_on_the_m3_loads_its_own_base() {
    let folder = Workspace::with(&["pairs.cmm"]);
    for level in ["0", "1", "2", "3 --effort 1", "s"] {
        let listing =
            folder.succeed(&format!("cmmc -c -mcpu=cortex-m3 -O{level} pairs.cmm && arm-none-eabi-objdump -d pairs.o"));
        assert!(listing.contains("<sum_cells>:"));
        for (_, operands) in listing.lines().filter_map(|line| line.split_once("\tldrd\t")) {
            let registers: Vec<&str> = operands.split([',', ' ', '[', ']']).filter(|word| !word.is_empty()).collect();
            assert_ne!(registers[0], registers[2], "ldrd {operands} at -O{level}");
        }
    }
}

#[test]
fn polling_works_from_a_superloop_and_from_a_task_that_is_pre_empted() {
    let firmware = Firmware::m4(&["polled.c", "polled.cmm"]);
    firmware.cmmc("-c polled.cmm -o module.o --header polled.h").cmmc("runtime");
    for host in ["-DSUPERLOOP", "-DTASK"] {
        firmware.compile_c(&format!("{GCC} {host}"), "polled.c").expect("polled.o module.o libcmmrt.a", "20100");
    }
}

#[test]
fn c_uses_channels_and_semaphores_in_data_before_the_runtime_starts() {
    let firmware = Firmware::m4(&["handles.c", "handles.cmm"]);
    firmware.cmmc("-c handles.cmm -o module.o --header handles.h").cmmc("runtime");
    firmware.expect_with("handles.c", "module.o libcmmrt.a", "");
    firmware.folder.succeed(&format!("{GCC} -x c++ -Wall -Wextra -Werror -fsyntax-only handles.c"));
    assert!(!firmware.folder.text("handles.h").contains("hidden"), "it is static");
}

#[test]
fn firmware_supplies_a_slow_clock_or_a_fast_one() {
    let firmware = Firmware::m4(&["own_clock.c", "own_clock.cmm"]);
    firmware.cmmc("-c own_clock.cmm -o module.o --header own_clock.h").cmmc("runtime");
    for clock in ["-DHZ=32768 -DBITS=24 -DGRAIN=763", "-DHZ=25000000 -DBITS=32 -DGRAIN=1"] {
        firmware.compile_c(&format!("{GCC} {clock}"), "own_clock.c").expect("own_clock.o module.o libcmmrt.a", "ok");
    }
}

#[test]
fn the_archive_takes_no_name_from_the_firmware() {
    let folder = Workspace::new();
    let table = folder.succeed("cmmc runtime -o lib/deep && arm-none-eabi-nm -g --defined-only lib/deep/libcmmrt.a");
    let names: Vec<&str> = table.lines().filter_map(|line| line.split(' ').nth(2)).collect();
    assert!(names.contains(&"cmm_run"));
    assert!(names.iter().all(|name| name.trim_start_matches('_').starts_with("cmm")), "{names:?}");
}

#[test]
fn the_header_declares_each_entry_with_its_types() {
    let folder = Workspace::with(&["hosted.cmm"]);
    folder.succeed("cmmc -c hosted.cmm --header hosted.h && cmmc runtime");
    let includes = "#include \"cmm_runtime.h\"\n#include \"hosted.h\"\n#include \"hosted.h\"\n";
    let pointers = "uint8_t (*a)(uint8_t, uint8_t) = wrap_byte; float (*b)(float) = halve; cmm_proc *c = app;
        uint64_t (*d)(uint32_t, uint64_t, uint32_t, uint64_t, uint32_t) = weigh;\n";
    folder
        .write("uses.c", [includes, pointers].concat())
        .write("calls.c", [includes, "void f(void) { app(1); }\n"].concat());
    for language in ["c", "c++"] {
        folder.succeed(&format!("{GCC} -x {language} -Wall -Wextra -Werror -fsyntax-only uses.c"));
    }
    assert!(!folder.text("hosted.h").contains("CMM_PROC(triangle)"), "it is static");
    folder.fail(&format!("{GCC} -fsyntax-only calls.c"), 1, &["not a function"]);
}

#[test]
fn the_c_interface_keeps_each_promise() {
    let firmware = Firmware::m4(&["interface.c", "interface.cmm"]);
    firmware.cmmc("-c interface.cmm -o module.o").cmmc("runtime");
    firmware.expect_with("interface.c", "module.o libcmmrt.a", "ok");
}

/// An object knows less than an image: its calls into the runtime have a fixed budget, and all have frame maps.
#[test]
fn the_runtime_tests_pass_against_the_archive() {
    let firmware = Firmware::new(Workspace::with(&["any_program.c"]), "m4", "hard");
    firmware.cmmc("runtime").compile_c(GCC, "any_program.c");
    for name in ["cancel", "continuations", "every_allocation_fails", "exact_stacks_stay_inside", "roots", "select"] {
        firmware.expect_of_program(&project(&format!("tests/programs/runtime/{name}.cmm")));
    }
}

/// GCC 12's libgcc alone rounds both wrongly. The exponents are 32 and 33 apart.
#[test]
fn an_object_rounds_sums_of_float64_rightly() {
    let firmware = Firmware::m4(&[]);
    let c = "#include \"board.h\"\nunsigned low(unsigned long long, unsigned long long);\nint main(void) {\n\
        board_print_hex(low(0x7fdffffffffffe5f, 0x7ddc919e00000001)); board_print_hex(low(0x3ff0000000000000, 0xbde00000c0000000)); }\n";
    let cmm = "foreign \"C\" low(bits64 a, bits64 b) { return (%lobits32(%f2w_bitcast(%w2f_bitcast(a) + %w2f_bitcast(b)))); }";
    firmware.folder.write("main.c", c).write("low.cmm", cmm);
    firmware.cmmc("-c low.cmm").expect_with("main.c", "low.o", "000e47ffffefffff");
}

fn with_promises() -> Firmware {
    let firmware = Firmware::m4(&["promises.h", "promises.c", "promises_kept.cmm", "promises_used.cmm"]);
    firmware.cmmc("runtime -o .").compile_c(GCC, "promises.c");
    firmware
}

const PROMISES: &str = "promises.o promises_kept.o promises_used.o libcmmrt.a";

#[test]
fn promised_imports_are_bounded() {
    let firmware = with_promises();
    for level in ["-O0", "-O2 -g", "-Os"] {
        firmware.cmmc(&format!("-c {level} promises_kept.cmm")).cmmc(&format!("-c {level} promises_used.cmm"));
        firmware.expect(PROMISES, "20 79 116 9 ");
    }
    // Assembly text has the same names, on either side.
    for file in ["promises_kept", "promises_used"] {
        firmware.cmmc(&format!("-S {file}.cmm")).compile_c(GCC, &format!("{file}.s"));
        firmware.expect(PROMISES, "20 79 116 9 ");
    }
    let report = firmware.folder.succeed("cmmc -c promises_used.cmm --stack-report");
    let small = report.lines().find(|line| line.starts_with("small ")).unwrap();
    assert!(!report.contains("unbounded") && small.ends_with(" 72+"), "{report}");
}

#[test]
fn a_stale_promise_does_not_link() {
    let firmware = with_promises();
    firmware.cmmc("-c promises_used.cmm");
    firmware.folder.succeed("sed /include/d promises_kept.cmm > unaware.cmm");
    for definitions in ["-DFILL_BYTES=36 promises_kept.cmm", "unaware.cmm"] {
        firmware.cmmc(&format!("-c {definitions} -o promises_kept.o"));
        for linker in LINKERS {
            firmware.folder.fail(&firmware.link_line(linker, PROMISES), 1, &["undefined", "fill..bounded_32"]);
        }
    }
}
