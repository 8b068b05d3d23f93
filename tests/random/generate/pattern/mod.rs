//! Groups of statements that particular passes look for, and that chance alone would seldom put together.
//!
//! Each comes with its near misses: the same shape but for one thing, which would make the pass's rewrite wrong.

mod aliases;
mod arithmetic;
mod bytes;
mod callees;
mod choices;
mod ciphers;
mod dsp;
mod guards;
mod loops;
mod objects;
mod repeats;
mod small;
mod statics;

use super::Generator;
use crate::program::Statement;
use crate::rng::Rng;

#[derive(Clone, Copy, Debug)]
pub(super) enum Family {
    Aliases,
    Arithmetic,
    Bytes,
    Callees,
    Choices,
    Ciphers,
    Counters,
    Dsp,
    Loops,
    Objects,
    Repeats,
    Statics,
}

impl Family {
    const ALL: [Family; 12] = {
        use Family::*;
        [Aliases, Arithmetic, Bytes, Callees, Choices, Ciphers, Counters, Dsp, Loops, Objects, Repeats, Statics]
    };

    /// Where a program's patterns come from, if it has any. `CMMC_FAMILIES` narrows the choice, and gives all some.
    pub(super) fn choose(rng: &mut Rng) -> Option<[Family; 2]> {
        let mut families = Family::ALL.to_vec();
        match std::env::var("CMMC_FAMILIES") {
            Ok(names) => families.retain(|family| names.contains(&format!("{family:?}").to_lowercase())),
            Err(_) if rng.below(100) < 30 => return None,
            Err(_) => {}
        }
        assert!(!families.is_empty(), "CMMC_FAMILIES names none of {:?}, in lower case", Family::ALL);
        Some([(); 2].map(|()| *rng.pick(&families)))
    }
}

impl Generator<'_> {
    pub(super) fn pattern(&mut self, family: Family, list: &mut Vec<Statement>) {
        let patterns: &[fn(&mut Self, &mut Vec<Statement>)] = match family {
            Family::Aliases => &[Self::indexed_neighbours, Self::access_at_join],
            Family::Arithmetic => &[Self::products, Self::bit_idioms, Self::long_sum],
            Family::Bytes => &[
                Self::neighbouring_words,
                Self::word_from_pieces,
                Self::word_into_pieces,
                Self::copy_loop,
                Self::search_loop,
            ],
            Family::Callees => {
                &[Self::twin_procedures, Self::procedure_argument, Self::mutual_recursion, Self::mode_argument]
            }
            Family::Choices => &[
                Self::constant_choice,
                Self::test_through_value,
                Self::three_way,
                Self::range_from_branch,
                Self::clamp,
            ],
            Family::Ciphers => &[Self::cipher_rounds],
            Family::Counters => &[
                Self::wrapping_counter,
                Self::wrapping_counter,
                Self::dependent_nest,
                Self::carried_values,
                Self::bit_loop,
            ],
            Family::Dsp => &[Self::dsp_formulas],
            Family::Loops => {
                &[Self::invariant_condition, Self::store_with_exits, Self::state_machine, Self::crowded_nest]
            }
            Family::Objects => &[Self::reserved_objects],
            Family::Repeats => &[
                Self::common_ends,
                Self::common_ends,
                Self::repeated_sequence,
                Self::shared_stretch,
                Self::distant_exits,
            ],
            Family::Statics => &[Self::escape, Self::accesses_around_call, Self::set_once],
        };
        self.scope.budget = self.scope.budget.saturating_sub(2);
        self.pick(patterns)(self, list);
    }
}
