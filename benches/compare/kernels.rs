//! Functions that C calls once: the kernels, which each give a checksum of their work, and the AES and FIR samples.

use std::path::PathBuf;

use rayon::prelude::*;

use crate::row;
use crate::support::{files_under, project};
use crate::tables::{Table, ratio};
use crate::tools::{Caller, cmm_compiler, stem};

/// `-O3` with a search that is short enough for the tests.
pub const SHORT_SEARCH: &str = "-O3 --effort 1";

pub fn caller() -> Caller {
    Caller::new(&project("benches/kernels/driver.c"), "kernel")
}

/// Each `NAME.cmm` against the same algorithm in `NAME.c`.
pub fn against_c() -> Table {
    let compare = |source: &PathBuf| {
        let caller = caller();
        let c = caller.best_of_c(&source.with_extension("c"));
        let [default, short, fast, small] = ["-O2", SHORT_SEARCH, "-O3", "-Os"].map(|level| {
            let own = caller.measure(&mut cmm_compiler(level), source);
            assert_eq!(own.run.output, c.output, "{} at {level}", source.display());
            own
        });
        let (cycles, bytes) = (fast.run.cycles, small.bytes);
        let best = format!("{} ({})", c.cycles, c.fastest);
        let row = row![
            stem(source),
            default.run.cycles,
            short.run.cycles,
            cycles,
            best,
            ratio(cycles, c.cycles),
            bytes,
            c.bytes,
            ratio(bytes, c.bytes)
        ];
        (row, [cycles as f64 / c.cycles as f64, bytes as f64 / c.bytes as f64])
    };
    let (rows, ratios): (Table, Vec<[f64; 2]>) =
        files_under(&project("benches/kernels"), "cmm").par_iter().map(compare).unzip();
    let [speed, size] = [0, 1].map(|column| {
        let mean_logarithm = ratios.iter().map(|row| row[column].ln()).sum::<f64>() / ratios.len() as f64;
        format!("{:.2}", mean_logarithm.exp())
    });
    let heading = row![
        "kernel",
        "cycles, -O2",
        SHORT_SEARCH,
        "-O3",
        "best C",
        "cycle ratio",
        "bytes, -Os",
        "best C",
        "size ratio"
    ];
    [vec![heading], rows, vec![row!["geometric mean", "", "", "", "", speed, "", "", size]]].concat()
}

/// Each program as it stands, against what it is with `SPLIT` defined.
pub fn xcall_against_split() -> Table {
    let caller = caller();
    let mut table = vec![row!["program", "cycles, xcall", "split by hand", "ratio", "bytes, xcall", "split by hand"]];
    for source in files_under(&project("benches/xcall"), "cmm") {
        let [whole, split] = ["-USPLIT", "-DSPLIT"].map(|form| caller.measure(cmm_compiler("-O2").arg(form), &source));
        assert_eq!(whole.run.output, split.run.output, "{}", source.display());
        let (own, other) = (whole.run.cycles, split.run.cycles);
        table.push(row![stem(&source), own, other, ratio(own, other), whole.bytes, split.bytes]);
    }
    table
}

/// The cycles and bytes of the AES sample.
pub fn aes_at(level: &str) -> (u64, u64) {
    let caller = Caller::new(&project("benches/aes_caller.c"), "aes128_encrypt2");
    let own = caller.measure(&mut cmm_compiler(level), &project("samples/aes128.cmm"));
    assert_eq!(own.run.output.split_whitespace().collect::<String>(), "d8e0c4695ac5b470", "at {level}");
    (own.run.cycles, own.bytes)
}

pub fn aes() -> Table {
    let rows = ["-O1", "-O2", "-O3", "-Os"].map(|level| {
        let (cycles, bytes) = aes_at(level);
        row![level, cycles, bytes]
    });
    [vec![row!["level", "cycles for two blocks", "bytes, with key expansion"]], rows.into()].concat()
}

pub fn filter() -> Table {
    let caller = Caller::new(&project("benches/fir_caller.c"), "fir");
    let c = caller.best_of_c(&project("benches/fir.c"));
    let [default, fast] = ["-O2", "-O3"].map(|level| {
        let own = caller.measure(cmm_compiler(level).arg("-Dmain=show_responses"), &project("samples/fir.cmm"));
        assert_eq!(own.run.output, c.output, "at {level}");
        own.run.cycles
    });
    let best = format!("{} ({})", c.cycles, c.fastest);
    let heading = row!["sample", "cycles, -O2", "-O3", "best C", "cycle ratio"];
    vec![heading, row!["fir", default, fast, best, ratio(fast, c.cycles)]]
}
