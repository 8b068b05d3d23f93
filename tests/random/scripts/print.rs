//! Scripts as Cmm.

use std::fmt::Write;

use super::generate::Features;
use super::script::{Action, Script, Stack, StepNumber};

/// A word of the board's PSRAM, which no image uses: the number of the first script to run.
pub const FIRST_SCRIPT: u32 = 0x2100_0000;

/// `handles` has two words for each number: a thread or a continuation, and a channel or a semaphore.
const PRELUDE: &str = r#"
section "bss" { static handles: W_[512]; static lists: W_[800]; static start_time: W_; }
#define OF(procedure) W_[handles + 8 * procedure]
#define MADE_BY(step) W_[handles + 8 * step + 4]
#define LIST(step) (lists + 16 * step)

static noinline show(W_ number, W_ count, W_ a, W_ b, W_ c) {
  call print_u32(number);
  call print_char('=');
  if (count > 0) { call print_i32(a); }
  if (count > 1) { call print_char(','); call print_i32(b); }
  if (count > 2) { call print_char(','); call print_i32(c); }
  call print_char(' ');
}
static noinline begin(W_ procedure, W_ argument) { call print_char('p'); call show(procedure, 1, argument, 0, 0); }
"#;

const DESCEND: &str = "
static noinline descend(W_ depth) {
  if (depth == 0) { return (0); }
  (W_ below) = call descend(depth - 1);
  W_ unchanged = %volatile W_[start_time];
  return (below + 1);
}
";

/// A program that runs each script in a thread, and ends its line with what it has left on the heap.
pub fn source(scripts: &[&Script], features: Features) -> String {
    let mut text = PRELUDE.to_owned();
    let (mut once, mut each) = (String::new(), "");
    if features.recursion {
        text += DESCEND;
        once += "call set_stack_limit(1536); ";
    }
    if features.collector {
        once += "call gc_init(64); ";
    }
    if features.timers || features.select {
        // A script then has a whole tick of the real clock to run in.
        each = "call sleep_ms(1); (W_ now) = call now_ms(); W_[start_time] = now;";
    }
    for script in scripts {
        for (procedure, steps) in script.procedures.iter().enumerate() {
            _ = writeln!(text, "\nstatic s{}_p{procedure}(W_ a) {{\n  W_ b, c;", script.seed);
            _ = writeln!(text, "  call begin({procedure}, a);");
            steps.iter().for_each(|(step, action)| _ = writeln!(text, "  {}", statement(script.seed, *step, action)));
            if !matches!(steps.last(), Some((_, Action::Return(_)))) {
                text += "  call panic(\"past the end\");\n";
            }
            text += "}\n";
        }
    }
    let (count, table) = (scripts.len(), scripts.iter().map(|script| format!("s{}_p0", script.seed)));
    let table = table.collect::<Vec<_>>().join(", ");
    text + &format!(
        r#"
section "rodata" {{ static scripts: W_[] {{ {table} }}; }}

run_scripts() {{
  {once}
  for (W_ index = W_[{FIRST_SCRIPT:#x}]; index < {count}; index += 1) {{
    {each}
    (W_ before) = call heap_used();
    (W_ thread) = call spawn(W_[scripts + WDS(index)], 0);
    call join(thread);
    (W_ after) = call heap_used();
    call print_str("leaked ");
    call print_i32(after - before);
    call print_char('\n');
  }}
  return (0);
}}
"#
    )
}

fn statement(seed: u64, step: StepNumber, action: &Action) -> String {
    use Action::*;
    let name = |procedure: usize| format!("s{seed}_p{procedure}");
    let made = |call: String, place: String| format!("(a) = call {call}; {place} = a; call show({step}, 0, 0, 0, 0);");
    let object = |call: String| made(call, format!("MADE_BY({step})"));
    let timed = |call: &str, handle: String, ms: Option<i32>| match ms {
        Some(ms) => format!("{call}_for({handle}, {ms})"),
        None => format!("{call}({handle})"),
    };
    let (mut before, mut after) = (String::new(), "");
    let call = match *action {
        Spawn(own, argument, stack) => {
            let call = match stack {
                Stack::Plain => format!("spawn({}, {argument})", name(own)),
                Stack::Fixed => format!("spawn_fixed({}, {argument}, 1024)", name(own)),
                Stack::Gc => format!("spawn_gc({}, {argument})", name(own)),
            };
            return made(call, format!("OF({own})"));
        }
        ContNew(own) => return made(format!("cont_new({})", name(own)), format!("OF({own})")),
        ChanNew { capacity, is_gc } => {
            return object(format!("chan_new{}({capacity})", if is_gc { "_gc" } else { "" }));
        }
        SemNew(permits) => return object(format!("sem_new({permits})")),
        Return(value) => return format!("return ({value});"),

        Join(thread, ms) => timed("join", format!("OF({thread})"), ms),
        Detach(thread) => format!("detach(OF({thread}))"),
        Cancel(thread) => format!("cancel(OF({thread}))"),
        Yield => "yield()".into(),
        Now => {
            after = " a -= W_[start_time];";
            "now_ms()".into()
        }
        Sleep(ms) => format!("sleep_ms({ms})"),
        SleepUntil(time) => format!("sleep_until(W_[start_time] + {time})"),
        Tick(ms) => {
            before = format!("ccall cmm_tick({ms}); ");
            "yield()".into()
        }
        Send(channel, value) => format!("send(MADE_BY({channel}), {value})"),
        TrySend(channel, value) => format!("try_send(MADE_BY({channel}), {value})"),
        Recv(channel, ms) => timed("recv", format!("MADE_BY({channel})"), ms),
        TryRecv(channel) => format!("try_recv(MADE_BY({channel}))"),
        Select(ref channels, ms) => {
            for (index, channel) in channels.iter().enumerate() {
                _ = write!(before, "W_[LIST({step}) + WDS({index})] = MADE_BY({channel}); ");
            }
            format!("select(LIST({step}), {}, {ms})", channels.len())
        }
        Close(channel) => format!("chan_close(MADE_BY({channel}))"),
        ChanFree(channel) => format!("chan_free(MADE_BY({channel}))"),
        SemWait(semaphore, ms) => timed("sem_wait", format!("MADE_BY({semaphore})"), ms),
        SemSignal(semaphore) => format!("sem_signal(MADE_BY({semaphore}))"),
        SemFree(semaphore) => format!("sem_free(MADE_BY({semaphore}))"),
        Try(own, argument) => format!("try({}, {argument})", name(own)),
        Throw(value) => format!("throw({value})"),
        Resume(own, value) => format!("resume(OF({own}), {value})"),
        Suspend(value) => format!("suspend({value})"),
        ContFree(own) => format!("cont_free(OF({own}))"),
        Descend(depth) => format!("descend({depth})"),
        Overflow => "descend(-1)".into(),
        Collect => "gc_collect()".into(),
    };
    let count = action.results();
    let results = ["", "(a) = ", "(a, b) = ", "(a, b, c) = "][count];
    let shown = ["0, 0, 0", "a, 0, 0", "a, b, 0", "a, b, c"][count];
    format!("{before}{results}call {call};{after} call show({step}, {count}, {shown});")
}
