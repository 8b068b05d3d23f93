//! Runs the files of `tests/passes/`, and checks that the IR's text, in which they are written, loses nothing.
//!
//! A file holds `// run: -O2 PASS...`, the input, `// after:` and the expected output, which `BLESS=1` rewrites. The
//! procedure `f` must also behave the same before and after, unless the file says `// not interpreted:` and why.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::testing::{after, files, options, try_lowering};
use super::{PASSES, Plan};
use crate::front::syntax::Input;
use crate::ir::interpret::{self, Machine};
use crate::ir::{Module, parse, print, verify};
use crate::options::Level;

const AFTER: &str = "// after:\n";

/// Every three of these are tried as the first arguments of `f`.
const ARGUMENTS: [u32; 7] = [0, 1, 2, 7, 50, 0x1234_5678, u32::MAX];

fn read_module(text: &str) -> Result<Module, String> {
    let module = parse::module(text)?;
    module.functions.iter().try_for_each(|function| verify::function(function, &module.globals))?;
    Ok(module)
}

/// Compares results, data and volatile stores, in the calls that return without a fault at first.
fn compare_behaviour(modules: [&Module; 2]) -> Result<(), String> {
    let [Some(old), Some(new)] = modules.map(|module| module.functions.iter().find(|own| own.name == "f")) else {
        return Err("there is no procedure `f` to interpret".into());
    };
    let [mut old_machine, mut new_machine] = modules.map(Machine::new);
    let mut compared = 0;
    for words in ARGUMENTS.into_iter().flat_map(|a| ARGUMENTS.map(|b| ARGUMENTS.map(|c| [a, b, c]))).flatten() {
        let expected = old_machine.observe(old, &words);
        if expected.end.is_ok() && expected.faults.is_empty() {
            let found = new_machine.observe(new, &words);
            if (&found.end, &found.events, &found.faults) != (&expected.end, &expected.events, &expected.faults) {
                return Err(format!("f{words:?} gave {expected:?}, and now gives {found:?}"));
            }
            compared += 1;
        }
    }
    if compared > 0 { Ok(()) } else { Err("no call of `f` returns".into()) }
}

fn run_file(path: &Path) -> Result<(), String> {
    let text = fs::read_to_string(path).unwrap();
    let (input, expected) = text.split_once(AFTER).ok_or("the line `// after:` is missing")?;
    let directive = input.lines().find_map(|line| line.strip_prefix("// run: -O")?.split_once(' '));
    let (level, passes) = directive.ok_or("the line `// run: -OLEVEL PASS...` is missing")?;
    let before = read_module(input)?;
    let mut module = before.clone();
    let level = Level::from_str(level, false)?;
    // Only these rows of the table run, in the table's order and with the clean-ups of their groups.
    let mut plan = Plan::new(None, level);
    if let Some(name) = passes.split(' ').find(|name| !plan.names.contains(name)) {
        return Err(format!("{level:?} has no pass `{name}`"));
    }
    plan.names.retain(|&name| passes.split(' ').any(|wanted| wanted == name));
    plan.run_on_module(PASSES, &mut module, &options(level)).map_err(|error| error.to_string())?;

    let output = print::module(&module);
    if output == print::module(&before) {
        return Err("nothing changed; put what must stay as it is beside something that does change".into());
    }
    if !input.contains("// not interpreted: ") {
        compare_behaviour([&before, &module]).map_err(|fault| format!("{fault}, as:\n{output}"))?;
    }
    if std::env::var_os("BLESS").is_some() {
        fs::write(path, [input, AFTER, &output].concat()).unwrap();
    } else if output != expected {
        return Err(format!("the output, which BLESS=1 records, is now:\n{output}"));
    }
    Ok(())
}

#[test]
fn each_pass_does_what_its_file_shows() {
    let paths = files("passes", "ir");
    let failure = |path: &PathBuf| run_file(path).err().map(|fault| format!("{}: {fault}", path.display()));
    let failures: Vec<String> = paths.iter().filter_map(failure).collect();
    assert!(!paths.is_empty() && failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_change_of_behaviour_is_noticed() {
    let [sum, difference] = ["add", "sub"]
        .map(|op| read_module(&format!("procedure f {{\nstart(sp, a, b):\nc = {op} a, b\nxret sp, c\n}}")).unwrap());
    assert!(compare_behaviour([&sum, &difference]).unwrap_err().starts_with("f[0, 1, 0] gave"));
}

#[test]
fn a_printed_program_reads_back_the_same() {
    let folders = ["backend", "core", "frames", "language", "optimiser", "secret", "speculation"];
    let mut count = 0;
    for path in folders.iter().flat_map(|folder| files(&format!("programs/{folder}"), "cmm")) {
        // Some are wrong on purpose, or need options or the runtime's sources.
        let Ok(first) = try_lowering(Input::Path(&path)) else { continue };
        let optimised = ["return-points", "split-edges"].map(|pass| after(pass, &first, Level::O2));
        for module in [&first].into_iter().chain(&optimised) {
            let text = print::module(module);
            let read = read_module(&text).unwrap_or_else(|fault| panic!("{}: {fault}\n{text}", path.display()));
            assert_eq!(print::module(&read), text, "{}", path.display());
            if path.parent().is_some_and(|folder| folder.ends_with("optimiser")) {
                assert_eq!(interpret::run(&read), interpret::run(module), "{}", path.display());
            }
        }
        count += 1;
    }
    assert!(count >= 80, "only {count} programs were read");
}
