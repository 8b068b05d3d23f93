//! Time and memory for one large procedure of each shape that generated code has, and for one twice as large.

use std::fs;
use std::process::Command;

use crate::row;
use crate::support::succeed;
use crate::tables::Table;

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

fn loads(count: usize) -> String {
    each(count, |i| format!("W_ v{i} = W_[p + {}];", 4 * i))
}

fn stores(count: usize) -> String {
    each(count, |i| format!("W_[p + {}] = v{i};", 4 * i))
}

/// A name, the options, the smaller size, and the body of a procedure that has the variables p and s.
type Shape = (&'static str, &'static str, usize, fn(usize) -> String);

const SHAPES: [Shape; 8] = [
    ("nested loops", "-O0 -g", 150, |n| {
        each(n, |i| format!("for (W_ i{i} = 0; i{i} < p; i{i} += 1) {{ s += W_[i{i}];")) + &"}".repeat(n)
    }),
    ("live variables", "-O0 -g", 3000, |n| loads(n) + "prim %dmb();" + &stores(n)),
    ("variables, live across as many branches", "-O1 -g", 500, |n| {
        loads(n) + &each(n, |i| format!("if (v{i} & 1) {{ W_[v{i}] = 1; v{} += 3; }}", (i + 1) % n)) + &stores(n)
    }),
    ("variables, each set and tested on a path that threading copies", "-O2", 1000, |n| {
        let set = |i| format!("W_ v{i} = 0; if (W_[p + {}] > s) {{ v{i} = W_[s] | 1; }}", 4 * i);
        each(n, |i| format!("{} if (v{i}) {{ W_[s] = {i}; }}", set(i))) + &stores(n)
    }),
    ("gcptrs, live across as many calls", "-O0", 500, |n| {
        each(n, |i| format!("(P_ v{i}) = call g({i});")) + &stores(n)
    }),
    ("variables that a loop rotates", "-O1", 3000, |n| {
        let rotation = each(n - 1, |i| format!("v{i} = v{};", i + 1));
        format!("{} while (s != 0) {{ s -= 1; W_ t = v0; {rotation} v{} = t; }} {}", loads(n), n - 1, stores(n))
    }),
    ("branches", "-O1 -g", 4000, |n| each(n, |i| format!("if (W_[p + {}] > s) {{ W_[s] = {i}; s += {i}; }}", 4 * i))),
    ("arms of a switch", "-O1 -g", 5000, |n| {
        format!("switch s {{ {} }}", each(n, |i| format!("case {i}: {{ s = W_[p + {}] + {}; }}", 4 * i, i * i)))
    }),
];

pub fn table() -> Table {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("shape.cmm");
    let mut table = vec![row!["one procedure with", "options", "s", "MB", "twice as many, s", "MB"]];
    for (name, options, size, body) in SHAPES {
        let figures = [size, 2 * size].map(|size| {
            fs::write(&source, format!("f(W_ p, W_ s) {{ {} return (s); }}", body(size))).unwrap();
            let mut timed = Command::new("time");
            timed.args(["-f", "%U %S %M", "-o", "usage", env!("CARGO_BIN_EXE_cmmc"), "-c", "shape.cmm"]);
            succeed(timed.args(options.split(' ')).current_dir(&folder));
            let usage = fs::read_to_string(folder.path().join("usage")).unwrap();
            let usage: Vec<f64> = usage.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
            row![format!("{:.1}", usage[0] + usage[1]), (usage[2] / 1024.0).round()]
        });
        table.push([row![format!("{size} {name}"), format!("`{options}`")], figures.concat()].concat());
    }
    table
}
