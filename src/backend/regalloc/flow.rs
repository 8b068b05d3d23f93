//! Minimum cuts, by augmenting paths, in a network that gains its sources one at a time.
//!
//! A node is *cut off* once no more flow can get from it to the sink. That never changes back, so later searches skip
//! it, and a source costs only the part of the network around it. The arcs from the nodes that are cut off to the
//! others are a minimum cut.

use crate::backend::mir::Function;
use crate::ir::Block;
use crate::options::{Level, tuning};

pub type Capacity = u64;

pub const UNLIMITED: Capacity = 1 << 60;

const NONE: usize = usize::MAX;

/// The price of one more instruction in a block. Blocks that run equally often have exactly equal prices.
pub fn block_price(function: &Function, block: Block, level: Level) -> Capacity {
    const UNIT: f32 = 1024.0;
    const HOTTEST: f32 = 1e8;
    let price = match tuning::FOR_SIZE[level] {
        true => 1.0,
        false => function.frequency[block].min(HOTTEST) + 2.0 * tuning::CYCLES_PER_BYTE[level],
    };
    // Rounding to a few bits hides the errors of the frequencies' arithmetic.
    let price = (f32::from_bits((price.to_bits() + (1 << 16)) & !0x1_ffff) * UNIT) as Capacity;
    // A block on an edge disappears if it stays empty, and its jump with it.
    let data = &function.blocks[block];
    if data.nodes.len() == 1 && data.edges.len() == 1 { price + price * 3 / 4 } else { price }
}

#[derive(Clone)]
struct Node {
    first_arc: usize,
    /// Its arc to the sink, and what is left of that.
    drain: Capacity,
    residual: Capacity,
    is_cut_off: bool,
    /// The last search that reached it, and by which arc.
    search: u32,
    reached_by: usize,
}

/// Arcs come in pairs, so `index ^ 1` is an arc's reverse.
struct Arc {
    to: usize,
    next: usize,
    capacity: Capacity,
    residual: Capacity,
}

#[derive(Default)]
pub struct Network {
    nodes: Vec<Node>,
    arcs: Vec<Arc>,
    searches: u32,
    reached: Vec<usize>,
    /// What the last source sent along each arc, and into the sink from each node.
    sent: Vec<(usize, Capacity)>,
    drained: Vec<(usize, Capacity)>,
    /// Steps of work. With none left, nothing more flows, and the cut is no longer one.
    budget: usize,
}

impl Network {
    pub fn add_node(&mut self) -> usize {
        const WORK_PER_NODE: usize = 200;
        const MOST_WORK: usize = 20_000_000;
        self.budget = MOST_WORK.min(self.budget + WORK_PER_NODE);
        self.nodes.push(Node {
            first_arc: NONE,
            drain: 0,
            residual: 0,
            is_cut_off: false,
            search: 0,
            reached_by: NONE,
        });
        self.nodes.len() - 1
    }

    pub fn add_arc(&mut self, from: usize, to: usize, capacity: Capacity) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            let next = std::mem::replace(&mut self.nodes[from].first_arc, self.arcs.len());
            self.arcs.push(Arc { to, next, capacity, residual: capacity });
        }
    }

    /// Gives a node its arc to the sink.
    pub fn set_drain(&mut self, node: usize, capacity: Capacity) {
        (self.nodes[node].drain, self.nodes[node].residual) = (capacity, capacity);
    }

    pub fn is_cut_off(&self, node: usize) -> bool {
        self.nodes[node].is_cut_off
    }

    pub fn spend(&mut self, work: usize) {
        self.budget = self.budget.saturating_sub(work);
    }

    pub fn is_exhausted(&self) -> bool {
        self.budget == 0
    }

    /// Makes a node a source. Gives the flow that this adds, and the nodes that it cuts off.
    pub fn add_source(&mut self, source: usize) -> (Capacity, &[usize]) {
        let flow = self.saturate(source);
        self.reached.iter().for_each(|&node| self.nodes[node].is_cut_off = true);
        (flow, &self.reached)
    }

    /// The flow that `add_source` would add.
    pub fn try_source(&mut self, source: usize) -> Capacity {
        let flow = self.saturate(source);
        while let Some((arc, amount)) = self.sent.pop() {
            self.arcs[arc].residual += amount;
            self.arcs[arc ^ 1].residual -= amount;
        }
        self.drained.iter().for_each(|&(node, amount)| self.nodes[node].residual += amount);
        flow
    }

    fn saturate(&mut self, source: usize) -> Capacity {
        self.sent.clear();
        self.drained.clear();
        self.reached.clear();
        while !self.nodes[source].is_cut_off && !self.search(source) {}
        self.drained.iter().map(|&(_, amount)| amount).sum()
    }

    /// Breadth first, filling each drain that it finds. Gives false if a path has filled up, so it must start again.
    fn search(&mut self, source: usize) -> bool {
        self.searches += 1;
        (self.nodes[source].search, self.nodes[source].reached_by) = (self.searches, NONE);
        self.reached.clear();
        self.reached.push(source);
        let mut next = 0;
        while !self.is_exhausted()
            && let Some(&node) = self.reached.get(next)
        {
            if self.nodes[node].residual > 0 && self.augment(node) {
                return false;
            }
            let mut arc = self.nodes[node].first_arc;
            while let Some(&Arc { to, next, residual, .. }) = self.arcs.get(arc) {
                if residual > 0 && !self.nodes[to].is_cut_off && self.nodes[to].search != self.searches {
                    (self.nodes[to].search, self.nodes[to].reached_by) = (self.searches, arc);
                    self.reached.push(to);
                }
                self.spend(1);
                arc = next;
            }
            next += 1;
        }
        true
    }

    /// Sends what it can along the search's path to a node's drain, and gives whether that fills an arc of the path.
    fn augment(&mut self, end: usize) -> bool {
        let (first, mut node, mut room) = (self.sent.len(), end, Capacity::MAX);
        while let arc @ ..NONE = self.nodes[node].reached_by {
            self.sent.push((arc, 0));
            (node, room) = (self.arcs[arc ^ 1].to, room.min(self.arcs[arc].residual));
        }
        let amount = room.min(self.nodes[end].residual);
        for (arc, sent) in &mut self.sent[first..] {
            *sent = amount;
            self.arcs[*arc].residual -= amount;
            self.arcs[*arc ^ 1].residual += amount;
        }
        self.nodes[end].residual -= amount;
        self.drained.push((end, amount));
        self.spend(self.sent.len() - first);
        amount == room
    }

    /// Cuts off all of a component that cannot reach the sink, which moves the cut as near to the sink as it can be.
    pub fn widen(&mut self, component: &[usize]) {
        let mut pending: Vec<usize> = component.iter().copied().filter(|&node| self.is_open(node)).collect();
        self.searches += 1;
        pending.iter().for_each(|&node| self.nodes[node].search = self.searches);
        while let Some(node) = pending.pop() {
            let mut arc = self.nodes[node].first_arc;
            while let Some(&Arc { to: from, next, .. }) = self.arcs.get(arc) {
                let before = &mut self.nodes[from];
                if self.arcs[arc ^ 1].residual > 0 && !before.is_cut_off && before.search != self.searches {
                    before.search = self.searches;
                    pending.push(from);
                }
                arc = next;
            }
        }
        component.iter().for_each(|&node| self.nodes[node].is_cut_off = self.nodes[node].search != self.searches);
    }

    pub fn widen_all(&mut self) {
        self.widen(&(0..self.nodes.len()).collect::<Vec<_>>());
    }

    fn is_open(&self, node: usize) -> bool {
        self.nodes[node].residual > 0 && !self.nodes[node].is_cut_off
    }

    /// Takes away a component's sources and its flow.
    pub fn reset(&mut self, component: &[usize]) {
        for &node in component {
            (self.nodes[node].residual, self.nodes[node].is_cut_off) = (self.nodes[node].drain, false);
            let mut arc = self.nodes[node].first_arc;
            while let Some(data) = self.arcs.get_mut(arc) {
                (data.residual, arc) = (data.capacity, data.next);
            }
        }
    }
}

#[test]
fn a_trial_leaves_no_flow_and_a_source_cuts_where_it_is_cheapest() {
    // A cold arm and a hot one join, and then the value is used.
    let mut network = Network::default();
    let [cold, hot, join] = [(); 3].map(|()| network.add_node());
    network.add_arc(cold, join, 1);
    network.add_arc(hot, join, 8);
    network.set_drain(join, 8);
    assert_eq!([network.try_source(hot), network.try_source(hot)], [8, 8]);
    assert_eq!(network.add_source(cold), (1, &[cold][..]));
    assert_eq!(network.add_source(hot), (7, &[hot, join][..]));
    network.reset(&[cold, hot, join]);
    assert_eq!(network.add_source(hot), (8, &[hot][..]));
    network.widen_all();
    assert!(network.is_cut_off(join));
}
