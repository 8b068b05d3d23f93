//! Liveness of the physical core registers, for every form that the code takes once they are assigned.

use cranelift_entity::SecondaryMap;

use crate::ir::{Block, dataflow};

pub struct LiveRegisters {
    pub live_in: SecondaryMap<Block, u16>,
    pub live_out: SecondaryMap<Block, u16>,
}

impl LiveRegisters {
    /// `effects` gives the registers that each instruction of a block reads and overwrites, in order. `kept` gives
    /// those that are live at a block's end whatever its successors read.
    pub fn new<S: IntoIterator<Item = Block>, E: IntoIterator<Item = (u16, u16)>>(
        order: &[Block],
        successors: impl Fn(Block) -> S,
        effects: impl Fn(Block) -> E,
        kept: impl Fn(Block) -> u16,
    ) -> Self {
        let mut summaries = SecondaryMap::<Block, (u16, u16)>::new();
        let then = |(exposed, killed): (u16, u16), (reads, writes)| (exposed | reads & !killed, killed | writes);
        order.iter().for_each(|&block| summaries[block] = effects(block).into_iter().fold((0, 0), then));
        let mut live_out = SecondaryMap::new();
        let live_in = dataflow::backward(order, successors, |block, after: u16| {
            let (exposed, killed) = summaries[block];
            live_out[block] = after | kept(block);
            live_out[block] & !killed | exposed
        });
        Self { live_in, live_out }
    }
}
