//! An image's runtime has a feature only if live code refers to the runtime's own name for it.

use crate::workspace::Workspace;

/// Each name that turns a feature on, with the number of arguments that it takes.
#[rustfmt::skip]
const CALLS: &[(&str, usize)] = &[
    ("spawn", 2), ("spawn_fixed", 3), ("spawn_gc", 2), ("select", 3), ("sleep_ms", 1), ("sleep_until", 1),
    ("recv_for", 2), ("join_for", 2), ("sem_wait_for", 2), ("now_ms", 0), ("cancel", 1), ("cont_new", 1),
    ("cont_free", 1), ("resume", 2), ("suspend", 1), ("gc_init", 1), ("gc_alloc", 2), ("gc_collect", 0), ("gc_live", 0),
    ("gc_root", 1), ("for_each_root", 1), ("chan_new", 1), ("chan_new_gc", 1), ("dump_threads", 0), ("try", 2),
    ("try_send", 2), ("try_recv", 1), ("sem_signal", 1), ("heap_used", 0), ("spawn_at", 3), ("raise_priority", 1),
    ("restore_priority", 1), ("send_for", 3), ("select_after", 4), ("send", 2), ("recv", 1), ("chan_close", 1),
    ("now_us", 0), ("sleep_us", 1), ("sleep_until_us", 1), ("call_c", 3), ("print_to", 2),
];
const C_CALLS: &[(&str, usize)] = &[
    ("cmm_tick", 1),
    ("cmm_try_send", 2),
    ("cmm_sem_signal", 1),
    ("cmm_clock_start", 2),
    ("cmm_clock_ring", 0),
    ("cmm_may_block", 0),
];

/// It switches, allocates and panics, so that every feature would change its code.
const WORK: &str = "work() { (W_ s) = call sem_new(0); call yield(); call sem_wait(s); }\n";

fn image(source: &str) -> Vec<u8> {
    let folder = Workspace::new();
    folder.write("a.cmm", format!("{WORK}{source}")).succeed("cmmc a.cmm -O1 -o a.bin");
    folder.read("a.bin")
}

/// The text for each of those names, with `NAME` replaced by the name after this prefix.
fn for_each_name(prefix: &str, text: &str) -> String {
    CALLS.iter().map(|(name, _)| text.replace("NAME", &format!("{prefix}{name}"))).collect()
}

#[test]
fn the_lists_here_have_every_name_that_the_runtime_asks_about() {
    let features = include_str!("../../runtime/features.h");
    let words = features.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let can_be_named = |name: &str| name != "SpLim" && !name.starts_with("format_");
    for name in words.filter_map(|word| word.strip_prefix("USES_")).filter(|name| can_be_named(name)) {
        assert!(CALLS.iter().chain(C_CALLS).any(|call| call.0 == name), "{name}");
    }
}

#[test]
fn names_of_the_programs_own_turn_nothing_on() {
    // What stands before `main` and what stands in it, for each name.
    for (outside, inside) in [
        ("", "W_ NAME = 1; call print_u32(NAME);"),
        ("noinline f_NAME(W_ NAME) { return (NAME); }", "call f_NAME(1);"),
        ("f_NAME() { Sp = Sp - 4; Sp[0] = NAME; jump work(); NAME: Sp = Sp + 4; }", "call f_NAME();"),
        ("noinline NAME() { call print_u32(1); }", "call NAME();"),
        ("section \"data\" { NAME: W_ 1; }", "call print_u32(W_[NAME]);"),
    ] {
        let program = |prefix| {
            format!("{} main() {{ {} call work(); }}", for_each_name(prefix, outside), for_each_name(prefix, inside))
        };
        assert!(image(&program("")) == image(&program("my_")), "{outside} {inside}");
    }
}

#[test]
fn the_programs_own_c_names_turn_nothing_on() {
    let source = "section \"data\" { cmm_last_panic: W_ 5; }
        noinline cmm_tick() { W_[cmm_last_panic] += 1; }
        noinline cmm_try_send() { call print_u32(W_[cmm_last_panic]); }
        noinline cmm_sem_signal() { call print_u32(2); }
        foreign \"C\" SysTick_Handler() { call cmm_tick(); }
        main() { call sleep_ms(2); call cmm_try_send(); call cmm_sem_signal(); call work(); }";
    assert!(image(source) == image(&source.replace("cmm_", "own_")));
}

#[test]
fn dead_code_and_data_turn_nothing_on() {
    let call = |word: &str, &(name, count): &(&str, usize)| format!("{word} {name}({});", vec!["0"; count].join(", "));
    let calls: String =
        CALLS.iter().map(|it| call("call", it)).chain(C_CALLS.iter().map(|it| call("ccall", it))).collect();
    let main = "main() { call work(); }";
    let plain = image(main);
    for dead in [
        format!("unused() {{ {calls} SpLim = W_[cmm_last_panic]; }}"),
        format!("foreign \"C\" unused() {{ {calls} }}"),
        format!("ping() {{ jump pong(); }} pong() {{ {calls} jump ping(); }}"),
        format!("section \"data\" {{ table: {} }} unused() {{ return (table); }}", for_each_name("", "W_ NAME;")),
    ] {
        assert!(image(&format!("{dead} {main}")) == plain, "{dead}");
    }
}

#[test]
fn every_route_from_live_code_turns_a_feature_on() {
    for (source, main) in [
        ("", "call now_ms();"),
        ("", "W_ f = now_ms; call f();"),
        ("#define NOW() call now_ms()\n", "NOW();"),
        ("section \"data\" { a: W_ b; } section \"data\" { W_ now_ms; b: }", "call (W_[W_[a] - 4])();"),
        ("foreign \"C\" entry() { call now_ms(); }", "ccall entry();"),
        ("foreign \"C\" IRQ3_Handler() { call now_ms(); }", ""),
        ("foreign \"C\" cmm_exit(W_ status) { call now_ms(); }", ""),
        ("foreign \"C\" cmm_idle() { call now_ms(); }", ""),
        ("foreign \"C\" cmm_write(W_ text, W_ length) { call now_ms(); }", ""),
    ] {
        let folder = Workspace::new();
        folder.write("a.cmm", format!("{source} main() {{ {main} }}")).succeed("cmmc a.cmm -O0");
        assert!(folder.symbol("a.elf", "__cmm1_systick").is_some(), "{source} {main}");
    }
}
