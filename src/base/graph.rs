//! Searches of a graph whose nodes are numbers.

/// For each node, whether it is one of `starts` or they lead to it.
pub fn reached<I: IntoIterator<Item = usize>>(
    nodes: usize,
    starts: impl IntoIterator<Item = usize>,
    successors: impl Fn(usize) -> I,
) -> Vec<bool> {
    let (mut is_reached, mut pending) = (vec![false; nodes], Vec::from_iter(starts));
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut is_reached[node], true) {
            pending.extend(successors(node));
        }
    }
    is_reached
}

/// Each node's predecessors, ascending, and once for each edge.
pub fn predecessors(successors: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); successors.len()];
    for (from, targets) in successors.iter().enumerate() {
        targets.iter().for_each(|&to| predecessors[to].push(from));
    }
    predecessors
}

/// The find of union-find, with path halving. A set's leader is its own parent.
pub fn leader(parents: &mut [usize], mut member: usize) -> usize {
    while parents[member] != member {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    member
}

/// The strongly connected components, by Tarjan's algorithm without recursion. Each comes after those it leads to.
pub fn components<I: Iterator<Item = usize>>(nodes: usize, successors: impl Fn(usize) -> I) -> Vec<Vec<usize>> {
    const UNSEEN: usize = usize::MAX;
    const FINISHED: usize = usize::MAX - 1;
    // For a node in `open`, the lowest position there that it is known to lead to.
    let mut lowest = vec![UNSEEN; nodes];
    let (mut open, mut path, mut components) = (Vec::new(), Vec::new(), Vec::new());
    for root in 0..nodes {
        let mut entering = (lowest[root] == UNSEEN).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                lowest[node] = open.len();
                path.push((node, open.len(), successors(node)));
                open.push(node);
            }
            let Some((node, position, rest)) = path.last_mut() else { break };
            let (node, position) = (*node, *position);
            match rest.next() {
                Some(next) if lowest[next] == UNSEEN => entering = Some(next),
                Some(next) => lowest[node] = lowest[node].min(lowest[next]),
                None => {
                    path.pop();
                    if lowest[node] == position {
                        let members = open.split_off(position);
                        members.iter().for_each(|&member| lowest[member] = FINISHED);
                        components.push(members);
                    } else if let Some(&(parent, ..)) = path.last() {
                        lowest[parent] = lowest[parent].min(lowest[node]);
                    }
                }
            }
        }
    }
    components
}

#[cfg(test)]
mod tests {
    #[test]
    fn cycles_are_gathered_and_callees_come_first() {
        let edges: [&[usize]; 6] = [&[1], &[2, 4], &[3], &[1], &[4], &[0, 4]];
        let found = super::components(edges.len(), |node| edges[node].iter().copied());
        assert_eq!(found, [vec![4], vec![1, 2, 3], vec![0], vec![5]]);
    }
}
