//! `cmmc run` with `--cycles` or `--trace`: one reading of QEMU's log serves both.

use std::path::PathBuf;
use std::process::Command;

use super::cli::RunArgs;
use super::report::execution::{Code, Event, Execution};
use super::report::{Profiler, Tracer};
use super::{Failure, output, qemu};
use crate::object::link::Image;
use crate::object::program::Program;
use crate::target::boards::Board;

const NO_MARKS: &str = "\
there is no timeline, since QEMU logged no thread.
The program was stopped before `main`, or this QEMU was built without the `log` backend for trace events.";

/// Gives the status to exit with. The reports cover as much as ran, however the run ended.
pub fn run(
    command: Command,
    args: &RunArgs,
    board: &Board,
    (program, image): (&Program, &Image),
    inputs: &[PathBuf],
) -> Result<u8, Failure> {
    let code = Code::new(program, image);
    let mut execution = Execution::new(&code);
    let mut profiler = args.cycles.then(|| Profiler::new(program));
    let mut tracer = args.trace.is_some().then(|| Tracer::new(program, &code, board.chip.clock_hz));
    let mut has_run = false;
    let mut observe = |event: Event| {
        has_run = true;
        profiler.iter_mut().for_each(|profiler| profiler.observe(event));
        tracer.iter_mut().for_each(|tracer| tracer.observe(event));
    };
    let status = qemu::run(command, args.timeout, Some(&mut |line| execution.read(line, &mut observe)));
    execution.execute_announced(&mut observe);

    if let (Some(profiler), true) = (profiler, has_run) {
        output::print_to_stderr(&profiler.report());
    }
    if let Some((tracer, path)) = tracer.zip(args.trace.clone()) {
        if !tracer.has_threads() {
            return status.and(Err(Failure::System(NO_MARKS.to_owned())));
        }
        output::print_to_stderr(&[if args.cycles { "\n" } else { "" }, &tracer.report()].concat());
        output::write(&[(path, tracer.json(&args.program.files[0].to_string_lossy()))], inputs)?;
    }
    status
}
