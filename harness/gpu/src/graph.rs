//! Graphs of work.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use crate::abi::Handle;
use crate::gpu::Gpu;
use crate::status::{Outcome, Status};
use crate::work::Work;

#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    /// Shared with every graph that is made from it.
    lifetime: Arc<()>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) handle: Handle,
    pub(crate) work: Work,
    pub(crate) after: Vec<Handle>,
}

impl Graph {
    pub(crate) fn lifetime(&self) -> Weak<()> {
        Arc::downgrade(&self.lifetime)
    }

    pub(crate) fn node(&mut self, handle: Handle) -> Outcome<&mut Node> {
        let found = self.nodes.iter_mut().rfind(|node| node.handle == handle);
        found.ok_or(Status::INVALID_VALUE)
    }

    /// Whether each node of a captured graph is one of `last`, or comes before one.
    pub(crate) fn all_lead_to(&self, last: &[Handle]) -> bool {
        let followed = self.nodes.iter().flat_map(|node| &node.after);
        let followed: HashSet<_> = followed.chain(last).collect();
        self.nodes.iter().all(|node| followed.contains(&node.handle))
    }

    /// The same graph with each node after those that it follows. A cycle is an error.
    pub(crate) fn instantiate(&self) -> Outcome<Self> {
        let (mut nodes, mut placed) = (Vec::new(), HashSet::new());
        while nodes.len() < self.nodes.len() {
            let before = nodes.len();
            for node in &self.nodes {
                if node.after.iter().all(|one| placed.contains(one)) && placed.insert(node.handle) {
                    nodes.push(node.clone());
                }
            }
            if nodes.len() == before {
                return Err(Status::INVALID_VALUE);
            }
        }
        Ok(Self { nodes, lifetime: self.lifetime.clone() })
    }

    /// Each node's type, and the places of those that it follows.
    pub(crate) fn shape(&self) -> Vec<(i32, Vec<Option<usize>>)> {
        let place = |handle: &Handle| self.nodes.iter().position(|node| node.handle == *handle);
        let shape = |node: &Node| (node.work.node_type(), node.after.iter().map(place).collect());
        self.nodes.iter().map(shape).collect()
    }
}

impl Gpu {
    pub(crate) fn graph(&mut self, handle: Handle) -> Outcome<&mut Graph> {
        self.graphs.get_mut(&handle).ok_or(Status::INVALID_VALUE)
    }

    pub(crate) fn executable(&mut self, handle: Handle) -> Outcome<&mut Graph> {
        self.executables.get_mut(&handle).ok_or(Status::INVALID_VALUE)
    }

    /// A node of any graph that is not instantiated.
    pub(crate) fn node(&mut self, handle: Handle) -> Outcome<&mut Node> {
        let mut found = self.graphs.values_mut().flat_map(|graph| graph.node(handle));
        found.next().ok_or(Status::INVALID_VALUE)
    }

    pub(crate) fn add_node(
        &mut self,
        graph: Handle,
        after: &[Handle],
        work: Work,
    ) -> Outcome<Handle> {
        let (handle, graph) = (self.new_handle(), self.graph(graph)?);
        after.iter().try_for_each(|node| graph.node(*node).map(drop))?;
        graph.nodes.push(Node { handle, work, after: after.to_vec() });
        Ok(handle)
    }
}
