//! Types cost nothing: each typed procedure of `sources/twins.cmm` against its twin that is lowered by hand.

use std::collections::BTreeMap;

use crate::workspace::Workspace;

/// This may take one more instruction than its twin: the address of the first local waits in a register.
const ONE_BEHIND: &str = "lend_two";

/// The rows of a table that cmmc prints, by procedure, with the numbers in each.
fn table(folder: &Workspace, flags: &str) -> BTreeMap<String, Vec<u32>> {
    let text = folder.succeed(&format!("cmmc -c twins.cmm {flags} 2>&1"));
    assert!(!text.contains("warning"), "{text}");
    let row = |line: &str| {
        let numbers = Vec::from_iter(line.split_whitespace().filter_map(|word| word.parse().ok()));
        Some((line.split(' ').next()?.to_owned(), numbers)).filter(|row| !row.1.is_empty() && row.0 != "(total)")
    };
    text.lines().filter_map(row).collect()
}

#[test]
fn typed_code_is_no_larger_and_no_slower_than_its_twin() {
    let (folder, mut losses) = (Workspace::with(&["twins.cmm"]), String::new());
    for core in ["-mcpu=cortex-m3", "-mcpu=cortex-m4 -mfloat-abi=hard"] {
        for level in ["-O1", "-O2", "-Os"] {
            let [typed, by_hand] =
                ["-DIS_TYPED", ""].map(|side| table(&folder, &format!("--stats {core} {level} {side}")));
            assert!(typed.len() > 40 && typed.keys().eq(by_hand.keys()), "{typed:?}\n{by_hand:?}");
            for ((name, typed), by_hand) in typed.iter().zip(by_hand.values()) {
                // Bytes come first, and cycles last.
                let (slack, cycles) = (u32::from(name == ONE_BEHIND), typed.len() - 1);
                if typed[0] > by_hand[0] + 2 * slack || typed[cycles] > by_hand[cycles] + slack {
                    losses += &format!("{name} with {core} {level}: {typed:?} for {by_hand:?}\n");
                }
            }
        }
    }
    assert!(losses.is_empty(), "{losses}");
}

#[test]
fn a_split_local_takes_no_stack_even_unoptimised() {
    let folder = Workspace::with(&["twins.cmm"]);
    let stacks = table(&folder, "--stack-report -O0 -DIS_TYPED");
    let split = Vec::from_iter(stacks.iter().filter(|row| row.0.starts_with("split_")));
    assert!(split.len() >= 4 && split.iter().all(|row| row.1[0] == 0), "{split:?}");
    assert!(stacks["indexed_local"].iter().sum::<u32>() >= 32, "the report shows a local that is in memory");
}
