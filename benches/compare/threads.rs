//! What threads cost.

use crate::support::{boot, cmmc, project, succeed};
use crate::tables::Table;
use crate::tools::flash_bytes;
use crate::{cycles, row};

/// The 64 KiB of the lm3s6965evb, less 2 KiB for all that is not a thread.
const RAM_FOR_THREADS: f64 = 62.0 * 1024.0;

pub fn table() -> Table {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("threads.elf");
    let build = |name: &str, options: &[&str]| {
        succeed(cmmc().arg(project(&format!("benches/threads/{name}.cmm"))).args(options).arg("-o").arg(&image));
        &image
    };
    let beside = ["with_handler", "with_everything"].map(|name| project(&format!("benches/threads/{name}.cmm")));
    let cycles_row = |title: &str, name: &str, per_iteration: f64| {
        let [alone, handler, everything] = [None, beside[0].to_str(), beside[1].to_str()].map(|other| {
            let count = |iterations| {
                // A handler that never runs is what uses everything, and that draws warnings.
                cycles::run(build(name, &Vec::from_iter(other.into_iter().chain([iterations, "-w"]))), None).cycles
            };
            format!("{:.1}", (count("-DN=2000") - count("-DN=1000")) as f64 / 1000.0 / per_iteration)
        });
        row![title, alone, handler, everything]
    };
    let (status, parked) = boot(build("parked", &["--board", "lm3s6965evb"]), "lm3s6965evb");
    assert_eq!(status, 0, "{parked}");
    vec![
        row!["", "alone", "with a handler", "with everything"],
        cycles_row("yield, cycles", "yield", 2.0),
        cycles_row("channel round trip, cycles", "round_trip", 1.0),
        cycles_row("spawn and join, cycles", "spawn_join", 1.0),
        row![
            "RAM of a parked thread, bytes",
            format!("{:.1}", RAM_FOR_THREADS / parked.parse::<f64>().unwrap()),
            "",
            ""
        ],
        row!["whole two-thread image at -Os, bytes", flash_bytes(build("yield", &["-Os", "-DN=1000"])), "", ""],
    ]
}
