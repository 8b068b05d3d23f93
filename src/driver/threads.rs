//! The threads that compile.

use super::Failure;
use crate::pipeline;

/// Enough for passes that recurse over the deepest tree that the parser accepts. Only the part used takes memory.
const STACK: usize = 64 << 20;

/// Under a limit on address space, one thread is started for each gigabyte. A thread's stack and its malloc arena
/// reserve an eighth of that even if they are never used, and the compilation needs the rest.
const SPACE_FOR_A_THREAD: u64 = 1 << 30;

/// Runs the work on a pool of threads with large stacks, and turns a panic into a failure.
pub fn on_compiler_threads<T: Send>(work: impl FnOnce() -> Result<T, Failure> + Send) -> Result<T, Failure> {
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK).build();
    // 0 leaves the number to rayon.
    let pool = pool(address_space().map_or(0, threads_within)).or_else(|_| pool(1));
    let pool = pool.map_err(|error| Failure::System(format!("cannot start a thread: {error}")))?;
    pool.install(|| pipeline::caught("driver", None, work))?
}

fn threads_within(bytes: u64) -> usize {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    let wanted = asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
    (bytes / SPACE_FOR_A_THREAD).clamp(1, wanted as u64) as usize
}

#[cfg(all(unix, not(target_os = "openbsd")))]
fn address_space() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data].into_iter().filter_map(|resource| getrlimit(resource).current).min()
}

#[cfg(not(all(unix, not(target_os = "openbsd"))))]
fn address_space() -> Option<u64> {
    None
}
