//! Scripts as Cmm.

use std::fmt::Write;

use super::generate::Features;
use super::script::{Action, Script, Shield, Start, StepNumber, Storage};

/// A word of the board's PSRAM, which no image uses: the number of the first script to run.
pub const FIRST_SCRIPT: u32 = 0x2100_0000;

/// `handles` has two words for each number: a thread or a continuation, and a channel or a semaphore. The first
/// stays 0, since no script has its first thread's handle.
const PRELUDE: &str = r#"
section "bss" { static handles: W_[512]; static lists: W_[800]; static start_time: W_; static cause: W_; }
#define OF(procedure) W_[handles + 8 * procedure]
#define MADE_BY(step) W_[handles + 8 * step + 4]
#define LIST(step) (lists + 16 * step)
#define OPAQUE(number) (number + %volatile W_[handles])
#define NVIC_ENABLE 0xe000e100
#define NVIC_PEND 0xe000e200
#define BARRIERS prim %dsb(); prim %isb();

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
    if features.interrupts {
        text += &handler(scripts);
        once += "%volatile W_[NVIC_ENABLE] = 1 << 8; ";
    }
    if features.timers || features.select {
        // A script then has a whole tick of the real clock to run in.
        each = "call sleep_ms(1); (W_ now) = call now_ms(); W_[start_time] = now;";
    }
    for script in scripts {
        text.extend(script.procedures.iter().flatten().filter_map(|(step, action)| data_item(script, *step, action)));
        for (procedure, steps) in script.procedures.iter().enumerate() {
            _ = writeln!(text, "\nstatic s{}_p{procedure}(W_ a) {{\n  W_ b, c, mask;", script.seed);
            _ = writeln!(text, "  call begin({procedure}, a);");
            steps.iter().for_each(|(step, action)| _ = writeln!(text, "  {}", statement(script, *step, action)));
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

/// What a thread leaves in `cause` for the handler.
fn cause(script: &Script, step: StepNumber) -> u32 {
    (script.seed as u32) << 8 | step as u32
}

fn handler(scripts: &[&Script]) -> String {
    let mut text = "\nforeign \"C\" IRQ8_Handler() {\n  W_ a, b, c;\n".to_owned();
    for script in scripts {
        for (step, action) in script.procedures.iter().flatten() {
            if let Action::Burst(Shield::Handler, calls) = action {
                _ = writeln!(
                    text,
                    "  if (W_[cause] == {}) {{ {} }}",
                    cause(script, *step),
                    burst(script, *step, calls)
                );
            }
        }
    }
    text + "}\n"
}

fn burst(script: &Script, step: StepNumber, calls: &[Action]) -> String {
    calls.iter().map(|call| statement(script, step, call)).collect::<Vec<_>>().join(" ")
}

fn data_item(script: &Script, step: StepNumber, action: &Action) -> Option<String> {
    let item = match action {
        Action::ChanNew(capacity, Storage::Data) => format!("channel({capacity})"),
        Action::SemNew(permits, Storage::Data) => format!("semaphore({permits})"),
        _ => return None,
    };
    Some(format!("section \"data\" {{ static s{}_d{step}: {item}; }}\n", script.seed))
}

fn statement(script: &Script, step: StepNumber, action: &Action) -> String {
    use Action::*;
    let (seed, done) = (script.seed, format!("call show({step}, 0, 0, 0, 0);"));
    let name = |procedure: usize| format!("s{seed}_p{procedure}");
    let made = |call: String, place: String| format!("(a) = call {call}; {place} = a; {done}");
    let object = |call: String| made(call, format!("MADE_BY({step})"));
    let timed = |call: &str, handle: String, ms: Option<i32>| match ms {
        Some(ms) => format!("{call}_for({handle}, {ms})"),
        None => format!("{call}({handle})"),
    };
    let (mut before, mut after) = (String::new(), "");
    let call = match *action {
        Spawn(own, argument, start) => {
            let call = match start {
                // The compiler refuses what it can see an urgent thread doing wrong.
                Start::At(priority) if script.panics => {
                    format!("spawn_at(OPAQUE({priority}), {}, {argument})", name(own))
                }
                Start::At(priority) => format!("spawn_at({priority}, {}, {argument})", name(own)),
                Start::Plain => format!("spawn({}, {argument})", name(own)),
                Start::Fixed => format!("spawn_fixed({}, {argument}, 1024)", name(own)),
                Start::Gc => format!("spawn_gc({}, {argument})", name(own)),
            };
            return made(call, format!("OF({own})"));
        }
        ContNew(own) => return made(format!("cont_new({})", name(own)), format!("OF({own})")),
        ChanNew(_, Storage::Data) | SemNew(_, Storage::Data) => {
            return format!("MADE_BY({step}) = s{seed}_d{step}; {done}");
        }
        ChanNew(capacity, Storage::Gc) => return object(format!("chan_new_gc({capacity})")),
        ChanNew(capacity, Storage::Heap) => return object(format!("chan_new({capacity})")),
        SemNew(permits, _) => return object(format!("sem_new({permits})")),
        Return(value) => return format!("return ({value});"),
        Burst(shield, ref calls) => {
            let calls = burst(script, step, calls);
            let shielded = match shield {
                Shield::Handler => {
                    format!("%volatile W_[cause] = {}; BARRIERS %volatile W_[NVIC_PEND] = 1 << 8;", cause(script, step))
                }
                Shield::Primask => format!("(mask) = prim %irq_save(); {calls} prim %irq_restore(mask);"),
                Shield::Basepri => format!("prim %msr(\"BASEPRI\", 0x80); {calls} prim %msr(\"BASEPRI\", 0);"),
            };
            return format!("{shielded} BARRIERS {done}");
        }
        Tick(ms) => return format!("ccall cmm_tick({ms}); {done}"),

        Raise(priority) => format!("raise_priority({priority})"),
        Restore(priority) => format!("restore_priority({priority})"),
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
        Send(channel, value, ms) => timed("send", format!("MADE_BY({channel}), {value}"), ms),
        TrySend(channel, value) => format!("try_send(MADE_BY({channel}), {value})"),
        Recv(channel, ms) => timed("recv", format!("MADE_BY({channel})"), ms),
        TryRecv(channel) => format!("try_recv(MADE_BY({channel}))"),
        Select(ref channels, ms, last) => {
            for (index, channel) in channels.iter().enumerate() {
                _ = write!(before, "W_[LIST({step}) + WDS({index})] = MADE_BY({channel}); ");
            }
            match last {
                Some(last) => format!("select_after(LIST({step}), {}, {ms}, {last})", channels.len()),
                None => format!("select(LIST({step}), {}, {ms})", channels.len()),
            }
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
