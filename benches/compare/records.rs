//! The samples in `samples/crypto/`, against the fastest published assembly. Each result is checked against a model.

use std::fs;

use rayon::prelude::*;

use crate::row;
use crate::standards::{ascon_p12, interleaved, keccak_f1600, ntt};
use crate::support::project;
use crate::tables::{Table, ratio};
use crate::tools::{Caller, Measured, cmm_compiler};

/// The words that a routine is given, and what it must leave of them.
type Case = (Vec<u32>, Vec<u32>);

pub struct Routine {
    pub name: &'static str,
    function: &'static str,
    /// The assembly's modelled cycles.
    record: u64,
    cases: fn() -> Vec<Case>,
    /// Checks the range of a result, and gives its one reduced form.
    reduce: fn(u32) -> u32,
}

const KEM_Q: i64 = 3329;
const DSA_Q: i64 = 8_380_417;

pub const ROUTINES: [Routine; 5] = [
    Routine {
        name: "keccak",
        function: "keccak_f1600",
        record: 9767,
        cases: || permutations(keccak_f1600),
        reduce: |word| word,
    },
    Routine {
        name: "mlkem_ntt",
        function: "mlkem_ntt",
        record: 4431,
        cases: || transforms(KEM_Q, 17, 7, 2),
        reduce: |word| reduced(word as i16, KEM_Q, 5) | reduced((word >> 16) as i16, KEM_Q, 5) << 16,
    },
    Routine {
        name: "mldsa_ntt",
        function: "mldsa_ntt",
        record: 7913,
        cases: || transforms(DSA_Q, 1753, 8, 1),
        reduce: |word| reduced(word as i32, DSA_Q, 9),
    },
    Routine {
        name: "ascon",
        function: "ascon_p12",
        record: 683,
        cases: || permutations(ascon_p12),
        reduce: |word| word,
    },
    Routine { name: "x25519", function: "x25519", record: 471_892, cases: ladders, reduce: |word| word },
];

/// Well-mixed bits.
fn noise(index: usize) -> u64 {
    let product = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product ^ product >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

fn permutations<const LANES: usize>(model: fn([u64; LANES]) -> [u64; LANES]) -> Vec<Case> {
    let states = [[0; LANES], [u64::MAX; LANES], std::array::from_fn(noise)];
    states.map(|state| (interleaved(&state), interleaved(&model(state)))).into()
}

fn reduced(coefficient: impl Into<i64>, q: i64, multiple: i64) -> u32 {
    let coefficient = coefficient.into();
    assert!(coefficient.abs() < multiple * q, "{coefficient} is beyond {multiple} times {q}");
    coefficient.rem_euclid(q) as u32
}

fn transforms(q: i64, root: i64, layers: u32, in_a_word: usize) -> Vec<Case> {
    let pack = |poly: &[i64]| match in_a_word {
        1 => poly.iter().map(|&coefficient| coefficient as u32).collect(),
        _ => poly.chunks(2).map(|pair| u32::from(pair[0] as u16) | (pair[1] as u32) << 16).collect(),
    };
    let fillings: [&dyn Fn(usize) -> i64; 4] =
        [&|_| q - 1, &|_| 1 - q, &|index| if noise(index) >> 63 == 0 { q - 1 } else { 1 - q }, &|index| {
            (noise(index) >> 8) as i64 % (2 * q - 1) - (q - 1)
        }];
    let polys = fillings.map(|filling| (0..256).map(filling).collect::<Vec<_>>());
    polys.map(|poly| (pack(&poly), pack(&ntt(&poly, q, root, layers)))).into()
}

/// Two vectors of RFC 7748. In the second the point, 9, is written as p + 9 with its top bit set.
fn ladders() -> Vec<Case> {
    let vectors = [
        [
            "c3da55379de9c6908e94ea4df28d084f32eccf03491c71f754b4075577a28552",
            "a546e36bf0527c9d3b16154b82465edd62144c0ac1fc5a18506a2244ba449ac4",
            "e6db6867583030db3594c1a424b15f7c726624ec26b3353b10a903a6d0ab1c4c",
        ],
        [
            "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a",
            "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a",
            "f6ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff",
        ],
    ];
    let case = |vector: [&str; 3]| {
        let after: Vec<u32> = words(&vector.concat()).into_iter().map(u32::swap_bytes).collect();
        ([&[0; 8], &after[8..]].concat(), after)
    };
    vectors.map(case).into()
}

fn words(hexadecimal: &str) -> Vec<u32> {
    (0..hexadecimal.len()).step_by(8).map(|at| u32::from_str_radix(&hexadecimal[at..at + 8], 16).unwrap()).collect()
}

impl Routine {
    /// The cycles of one call, and the bytes.
    pub fn measure(&self, options: &str) -> (u64, u64) {
        let (before, after): (Vec<Vec<u32>>, Vec<Vec<u32>>) = (self.cases)().into_iter().unzip();
        let listed: Vec<String> = before.iter().flatten().map(|word| format!("{word}u")).collect();
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("caller.c");
        let definitions = format!(
            "#define ROUTINE {}\n#define WORDS {}\n#define CASES {}\n",
            self.function,
            before[0].len(),
            listed.join(",")
        );
        fs::write(&source, definitions + include_str!("../records_caller.c")).unwrap();

        let compiler = &mut cmm_compiler(&format!("{options} -Werror -mfloat-abi=softfp"));
        let sample = project(&format!("samples/crypto/{}.cmm", self.name));
        let Measured { run, bytes } = Caller::new(&source, self.function).measure(compiler, &sample);
        let results: Vec<u32> = words(&run.output).into_iter().map(self.reduce).collect();
        assert_eq!(results, after.concat(), "{} at {options}", self.name);
        let calls = before.len() as u64;
        assert_eq!(run.cycles % calls, 0, "{} takes longer on some inputs at {options}", self.name);
        (run.cycles / calls, bytes)
    }
}

pub fn table() -> Table {
    let row = |routine: &Routine| {
        let [(quick, _), (default, _), (cycles, bytes)] = ["-O1", "-O2", "-O3"].map(|level| routine.measure(level));
        row![routine.name, quick, default, cycles, routine.record, ratio(cycles, routine.record), bytes]
    };
    let heading = row!["sample", "cycles, -O1", "-O2", "-O3", "assembly", "cycle ratio", "bytes, -O3"];
    [vec![heading], ROUTINES.par_iter().map(row).collect()].concat()
}
