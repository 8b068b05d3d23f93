//! What threads cost.

use crate::support::{boot, cmmc, project, succeed};
use crate::tools::flash_bytes;
use crate::{Table, cycles, row};

/// The 64 KiB of the lm3s6965evb, less 2 KiB for all that is not a thread.
const RAM_FOR_THREADS: f64 = 62.0 * 1024.0;

pub fn table() -> Table {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("threads.elf");
    let build = |name: &str, options: &[&str]| {
        succeed(cmmc().arg(project(&format!("benches/threads/{name}.cmm"))).args(options).arg("-o").arg(&image));
        &image
    };
    let cycles_each = |name: &str, each_turn: f64| {
        let [short, long] = ["-DN=1000", "-DN=2000"].map(|turns| cycles::run(build(name, &[turns]), None).cycles);
        format!("{:.1}", (long - short) as f64 / 1000.0 / each_turn)
    };
    let (status, parked) = boot(build("parked", &["--board", "lm3s6965evb"]), "lm3s6965evb");
    assert_eq!(status, 0, "{parked}");
    vec![
        row!["", "cmmc"],
        row!["yield, cycles", cycles_each("yield", 2.0)],
        row!["channel round trip, cycles", cycles_each("round_trip", 1.0)],
        row!["spawn and join, cycles", cycles_each("spawn_join", 1.0)],
        row!["RAM of a parked thread, bytes", format!("{:.1}", RAM_FOR_THREADS / parked.parse::<f64>().unwrap())],
        row!["whole two-thread image at -Os, bytes", flash_bytes(build("yield", &["-Os", "-DN=1000"]))],
    ]
}
