//! How the rows for products are related: which differ only in the halves that they take, or in what they add to.

use super::table::Intrinsic::{self, *};

/// What a product of halves is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HalfSum {
    None,
    Word,
    Long,
}

/// One product, of a half or a word and a half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HalfProduct {
    /// Whether the first factor is a whole word.
    pub takes_word: bool,
    /// Whether each factor is the top half of its operand.
    pub tops: [bool; 2],
    pub sum: HalfSum,
}

/// Each family by its `tops`, as a binary number.
const FAMILIES: [(bool, HalfSum, &[Intrinsic]); 5] = [
    (false, HalfSum::None, &[Smulbb, Smulbt, Smultb, Smultt]),
    (false, HalfSum::Word, &[Smlabb, Smlabt, Smlatb, Smlatt]),
    (false, HalfSum::Long, &[Smlalbb, Smlalbt, Smlaltb, Smlaltt]),
    (true, HalfSum::None, &[Smulwb, Smulwt]),
    (true, HalfSum::Word, &[Smlawb, Smlawt]),
];

impl HalfProduct {
    /// The operands of which it takes the bottom half.
    pub fn bottoms(self) -> impl Iterator<Item = usize> {
        (usize::from(self.takes_word)..2).filter(move |&index| !self.tops[index])
    }

    pub fn intrinsic(self) -> Intrinsic {
        let family = FAMILIES.iter().find(|family| (family.0, family.1) == (self.takes_word, self.sum));
        family.expect("it is some row's").2[2 * usize::from(self.tops[0]) + usize::from(self.tops[1])]
    }
}

impl Intrinsic {
    pub fn as_half_product(self) -> Option<HalfProduct> {
        FAMILIES.iter().find_map(|&(takes_word, sum, members)| {
            let index = members.iter().position(|&member| member == self)?;
            Some(HalfProduct { takes_word, tops: [index >= 2, index % 2 == 1], sum })
        })
    }

    /// The instruction that adds this one's result to a further operand.
    pub fn with_addend(self) -> Option<Self> {
        Some(match self {
            Smuad => Smlad,
            Smuadx => Smladx,
            Smusd => Smlsd,
            Smusdx => Smlsdx,
            Smmul => Smmla,
            Smmulr => Smmlar,
            Usad8 => Usada8,
            _ => {
                let product = self.as_half_product().filter(|product| product.sum == HalfSum::None)?;
                HalfProduct { sum: HalfSum::Word, ..product }.intrinsic()
            }
        })
    }

    /// The same for a 64-bit sum. `smuad` has none, since its word can wrap where `smlald` does not.
    pub fn with_long_addend(self) -> Option<Self> {
        let product = self.as_half_product().filter(|product| product.sum == HalfSum::None && !product.takes_word)?;
        Some(HalfProduct { sum: HalfSum::Long, ..product }.intrinsic())
    }
}
