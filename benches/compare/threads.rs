//! What threads cost, and how soon an urgent one runs.

use std::path::Path;

use tempfile::TempDir;

use crate::support::{boot, cmmc, finish, project, succeed};
use crate::tables::Table;
use crate::tools::flash_bytes;
use crate::{cycles, row};

/// The 64 KiB of the lm3s6965evb, less 2 KiB for all that is not a thread.
const RAM_FOR_THREADS: f64 = 62.0 * 1024.0;

/// What `latency.cmm` is built with in each row.
const LOADS: [(&str, &str); 4] = [
    ("lower threads compute", "-DLOAD=0 -DWAKES=100"),
    ("12 call the runtime", "-DLOAD=1 -DCROWD=12 -DWAKES=2000"),
    ("120 do", "-DLOAD=1 -DCROWD=120 -DWAKES=2000"),
    ("120 also sleep on SysTick", "-DLOAD=2 -DCROWD=120 -DWAKES=2000"),
];

/// The arguments name sources from `benches/threads/`.
fn build<'a>(image: &'a Path, arguments: &str) -> &'a Path {
    // A handler that never runs is what uses the features, and that draws warnings.
    succeed(
        cmmc().current_dir(project("benches/threads")).args(arguments.split_whitespace()).args(["-w", "-o"]).arg(image),
    );
    image
}

fn cycles_of_one(folder: &TempDir, arguments: &str) -> f64 {
    let image = folder.path().join("counted.elf");
    let count = |iterations| cycles::run(build(&image, &format!("{arguments} -DN={iterations}")), None).cycles;
    (count(2000) - count(1000)) as f64 / 1000.0
}

pub fn table() -> Table {
    let folder = tempfile::tempdir().unwrap();
    let image = folder.path().join("threads.elf");
    let cycles_row = |title: &str, name: &str, per_iteration: f64| {
        let [alone, handler, typical, everything] = ["", "with_handler.cmm", "with_typical.cmm", "with_everything.cmm"]
            .map(|other| format!("{:.1}", cycles_of_one(&folder, &format!("{name}.cmm {other}")) / per_iteration));
        row![title, alone, handler, typical, everything]
    };
    let ram = |other: &str| {
        let (status, parked) = boot(build(&image, &format!("parked.cmm {other} --board lm3s6965evb")), "lm3s6965evb");
        assert_eq!(status, 0, "{parked}");
        format!("{:.1}", RAM_FOR_THREADS / parked.parse::<f64>().unwrap())
    };
    let flash = flash_bytes(build(&image, "yield.cmm -Os -DN=1000"));
    vec![
        row!["", "alone", "with a handler", "typical", "with everything"],
        cycles_row("yield, cycles", "yield", 2.0),
        cycles_row("channel round trip, cycles", "round_trip", 1.0),
        cycles_row("spawn and join, cycles", "spawn_join", 1.0),
        row!["RAM of a parked thread, bytes", ram(""), ram("with_handler.cmm"), ram("with_typical.cmm"), ""],
        row!["whole two-thread image at -Os, bytes", flash, "", "", ""],
    ]
}

pub fn preemption() -> Table {
    let folder = tempfile::tempdir().unwrap();
    let cycles = |waker| format!("{:.0}", cycles_of_one(&folder, &format!("wake_urgent.cmm {waker}")));
    vec![row!["woken by", "cycles"], row!["an interrupt", cycles("-DBY_INTERRUPT")], row!["a thread", cycles("")]]
}

pub fn latency() -> Table {
    let folder = tempfile::tempdir().unwrap();
    let worst_latency = |load: &str| {
        let mut command = cmmc();
        command.arg("run").arg(project("benches/threads/latency.cmm")).args(load.split(' '));
        let run = finish(command.arg("--trace").arg(folder.path().join("trace.json")), "");
        assert_eq!(run.status, Some(0), "{run:?}");
        let row = run.stderr.lines().find_map(|line| line.strip_prefix("IRQ8_Handler -> watch (priority 7)"));
        row.unwrap().split_whitespace().nth(1).unwrap().to_owned()
    };
    let rows = LOADS.map(|(title, load)| row![title, worst_latency(load)]);
    [row!["", "worst latency, cycles"]].into_iter().chain(rows).collect()
}
