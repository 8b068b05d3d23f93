//! Chooses the families that had best live in high registers, where the eight low ones are too few.
//!
//! Otherwise the first values to be defined would take the low registers, however seldom they are used, and the busy
//! short-lived ones would make their instructions wide. Those that lose least for the room that they make go first.

use super::families::Families;
use super::flow::block_price;
use super::pieces::Pieces;
use crate::backend::mir::Function;
use crate::options::Level;
use crate::target::{LOW_REGISTERS, Narrow};

/// `members` has each family's pieces that are in registers, and `pressure` their number at each point.
pub fn choose_high(
    function: &Function,
    families: &Families,
    pieces: &Pieces,
    members: &[Vec<usize>],
    pressure: &[i32],
    level: Level,
) -> Vec<bool> {
    let mut is_high = vec![false; members.len()];
    let room = |point: usize, registers: u16| (pieces.points[point].registers & registers).count_ones() as i32;
    let points = 0..pieces.points.len();
    let wanted = |point: usize| pressure[point] + i32::from(pieces.points[point].taken);
    let mut excess: Vec<i32> = points.clone().map(|point| wanted(point) - room(point, LOW_REGISTERS)).collect();
    if excess.iter().all(|&excess| excess <= 0) || pieces.network.is_exhausted() {
        return is_high;
    }
    let mut high_room: Vec<i32> = points.map(|point| room(point, !LOW_REGISTERS)).collect();
    let (mut weights, mut losses) = (vec![0.0; excess.len()], vec![0.0; members.len()]);
    for site in &pieces.sites {
        let price = (block_price(function, site.block, level) as f32).sqrt();
        weights[site.points.clone()].fill(price);
        let insts = function.blocks[site.block].nodes.iter().filter(|node| site.is_body() && node.pins.is_none());
        for inst in insts.map(|node| &node.inst).filter(|inst| inst.record().narrow != Narrow::Either) {
            inst.uses.iter().chain(&inst.defs).for_each(|&value| losses[families.of(value)] += price);
        }
    }
    let held = |family: usize| members[family].iter().flat_map(|&piece| pieces.all[piece].points.clone());
    let relief = |family: usize, excess: &[i32]| -> f32 {
        held(family).filter(|&point| excess[point] > 0).map(|point| weights[point]).sum()
    };
    let is_value = |&family: &usize| !members[family].is_empty() && function.registers[family].constant.is_none();
    let candidates = (0..members.len()).filter(is_value);
    let mut order: Vec<(f32, usize)> =
        candidates.map(|family| (relief(family, &excess) / (losses[family] + 1.0), family)).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, family) in order {
        // An instruction has two points, and about half of them have a narrow form to lose.
        if relief(family, &excess) > 2.0 * losses[family] && held(family).all(|point| high_room[point] > 0) {
            is_high[family] = true;
            held(family)
                .for_each(|point| (excess[point], high_room[point]) = (excess[point] - 1, high_room[point] - 1));
        }
    }
    is_high
}
