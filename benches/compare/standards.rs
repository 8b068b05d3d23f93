//! Plain models of what the cryptographic samples compute, from FIPS 202, 203 and 204 and SP 800-232.

use std::array::from_fn;

/// Each lane as its even bits and then its odd ones.
pub fn interleaved(lanes: &[u64]) -> Vec<u32> {
    let half = |lane: u64, first: u32| (0..32).map(|bit| ((lane >> (2 * bit + first)) as u32 & 1) << bit).sum();
    lanes.iter().flat_map(|&lane| [half(lane, 0), half(lane, 1)]).collect()
}

pub fn keccak_f1600(mut lanes: [u64; 25]) -> [u64; 25] {
    let mut shift_register = 1_u8;
    for _ in 0..24 {
        let parities: [u64; 5] = from_fn(|x| lanes[x..].iter().step_by(5).fold(0, |sum, lane| sum ^ lane));
        let mixed: [u64; 25] = from_fn(|at| lanes[at] ^ parities[(at + 4) % 5] ^ parities[(at + 1) % 5].rotate_left(1));
        let (mut moved, mut place, mut turn) = (mixed, (1, 0), 0);
        for step in 1..25 {
            let (x, y) = place;
            (place, turn) = ((y, (2 * x + 3 * y) % 5), turn + step);
            moved[place.0 + 5 * place.1] = mixed[x + 5 * y].rotate_left(turn);
        }
        let along = |at: usize, distance: usize| moved[at / 5 * 5 + (at + distance) % 5];
        lanes = from_fn(|at| moved[at] ^ (!along(at, 1) & along(at, 2)));
        for bit in [0, 1, 3, 7, 15, 31, 63] {
            lanes[0] ^= u64::from(shift_register & 1) << bit;
            shift_register = shift_register << 1 ^ if shift_register >= 128 { 0x71 } else { 0 };
        }
    }
    lanes
}

pub fn ascon_p12(mut words: [u64; 5]) -> [u64; 5] {
    const SBOX: [u64; 32] = [
        4, 11, 31, 20, 26, 21, 9, 2, 27, 5, 8, 18, 29, 3, 6, 28, 30, 19, 7, 14, 0, 13, 17, 24, 16, 12, 1, 25, 22, 10,
        15, 23,
    ];
    const TURNS: [[u32; 2]; 5] = [[19, 28], [61, 39], [1, 6], [10, 17], [7, 41]];
    for round in 0..12 {
        words[2] ^= (15 - round) << 4 | round;
        let column = |bit: u32| SBOX[words.iter().fold(0, |index, word| index << 1 | word >> bit & 1) as usize];
        let substituted: [u64; 5] = from_fn(|row| (0..64).map(|bit| (column(bit) >> (4 - row) & 1) << bit).sum());
        words = from_fn(|row| {
            TURNS[row].iter().fold(substituted[row], |sum, &turn| sum ^ substituted[row].rotate_right(turn))
        });
    }
    words
}

/// By its definition, with no butterflies: each block of the result is the polynomial's remainder by `x^width - point`,
/// for an odd power of the root.
pub fn ntt(poly: &[i64], q: i64, root: i64, layers: u32) -> Vec<i64> {
    let width = poly.len() >> layers;
    let coefficient = |at: usize| {
        let exponent = 2 * (((at / width) as u32).reverse_bits() >> (32 - layers)) + 1;
        let point = (0..exponent).fold(1, |power, _| power * root % q);
        poly[at % width..].iter().step_by(width).rev().fold(0, |sum, term| (sum * point + term).rem_euclid(q))
    };
    (0..poly.len()).map(coefficient).collect()
}
