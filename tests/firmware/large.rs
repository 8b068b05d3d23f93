//! Large inputs. What would grow quadratically is counted here; `cargo bench -- shapes` has the times.

use crate::workspace::Workspace;

pub fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

/// The loaded bytes and the bytes of the whole object, for a shape at a size and at twice that.
fn sizes(options: &str, size: usize, shape: impl Fn(usize) -> String) -> [(f64, f64); 2] {
    let folder = Workspace::new();
    [size, 2 * size].map(|size| {
        let table =
            folder.write("a.cmm", shape(size)).succeed(&format!("cmmc -c {options} a.cmm && arm-none-eabi-size a.o"));
        let code = table.lines().nth(1).and_then(|row| row.split_whitespace().next()).unwrap().parse().unwrap();
        (code, folder.read("a.o").len() as f64)
    })
}

fn stores(count: usize) -> String {
    each(count, |i| format!("W_[p + {}] = v{i};", 4 * i))
}

#[test]
fn roots_are_not_all_loaded_after_every_call() {
    let shape = |n| format!("f(W_ p) {{ {} {} }}", each(n, |i| format!("(P_ v{i}) = call g({i});")), stores(n));
    let [(small, _), (large, _)] = sizes("-O0", 150, shape);
    assert!(large < 3.2 * small, "{small} and {large}");
}

/// sp moves for each access of a far spill slot.
#[test]
fn location_lists_do_not_grow_with_the_square_of_the_variables() {
    let shape = |n| format!("f(W_ p) {{ {} {} }}", each(n, |i| format!("W_ v{i} = W_[p + {}];", 4 * i)), stores(n));
    let [(_, small), (_, large)] = sizes("-O0 -g", 2400, shape);
    assert!(large < 3.0 * small, "{small} and {large}");
}

#[test]
fn a_fault_that_many_threads_and_wrappers_lead_to_is_reported_once() {
    let count = 2000;
    let chain = each(count, |i| format!("f{i}() {{ jump f{}(); }}", i + 1));
    let wrappers = each(count, |i| format!("static w{i}(W_ p) {{ call spawn_at(p, f{i}, 0); jump w{}(p); }}", i + 1));
    let ends = format!("f{count}() {{ jump alloc(1); }} static w{count}(W_ p) {{ }} main() {{ jump w0(1); }}");
    let finished = Workspace::new().write("a.cmm", chain + &wrappers + &ends).run("cmmc -c a.cmm");
    assert!(finished.status == Some(1) && finished.stderr.matches("cannot be called").count() == 1, "{finished:?}");
}

#[test]
fn padding_counts_as_data() {
    let folder = Workspace::new();
    let block = |section: &str, i| format!("section \"{section}\" {{ align 65536; t{i}: bits8; }}");
    let refusal = |line: &str| {
        let finished = folder.run(line);
        assert!(finished.status == Some(1) && finished.stderr.matches("error").count() == 1, "{finished:?}");
        finished.stderr
    };
    folder.write("data.cmm", each(2000, |i| block("data", i)) + "main() { }");
    folder.write("mixed.cmm", each(2000, |i| format!("{} section \"data\" {{ u{i}: bits8; }}", block("bss", i))));
    for line in ["cmmc -c data.cmm", "cmmc -S data.cmm", "cmmc data.cmm", "cmmc -c mixed.cmm"] {
        let message = refusal(line);
        assert!(message.contains("too much data") && message.contains("padding"), "{line}: {message}");
    }
    let uses = each(100, |i| format!("%volatile bits8[t{i}] = 1;"));
    folder.write("bss.cmm", format!("{} main() {{ {uses} }}", each(100, |i| block("bss", i))));
    assert!(refusal("cmmc bss.cmm").contains("RAM overflows"));
}

/// Each thread takes address space for its stack and its heap.
#[test]
fn many_cores_fit_a_limit_on_address_space() {
    let folder = Workspace::new();
    let depth = 990;
    let (open, close) = ("(".repeat(depth), " + 1)".repeat(depth));
    folder.write("a.cmm", format!("f(W_ p) {{ return ({open}p{}{close}); }}", " + W_[p]".repeat(8000)));
    folder.succeed("ulimit -v 800000; for n in 2 3 6 11 64; do RAYON_NUM_THREADS=$n cmmc -c -O0 a.cmm || exit; done");
}
