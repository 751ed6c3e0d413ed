//! Limits the depth and size of a tree of runs, and forbids recursion.

use std::sync::Arc;

use crate::limits::Limits;

/// Identifies one run in a [`RunTree`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunIndex(usize);

/// Why new children were refused. Nothing was changed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Bound {
    /// The children would exceed an ancestor's `depth` limit.
    #[error("children may go {0} deep, and this one would be deeper; raise `depth` under [limits]")]
    Depth(u64),
    /// The children would exceed an ancestor's `descendants` limit.
    #[error("there would be more than {0} descendants; raise `descendants` under [limits]")]
    Descendants(u64),
    /// The agent would be its own ancestor.
    #[error("`{0}` is already among its own ancestors")]
    Ancestry(Arc<str>),
}

#[derive(Debug)]
struct Entry {
    parent: Option<RunIndex>,
    agent: Arc<str>,
    max_depth: u64,
    max_descendants: u64,
    descendants: u64,
}

impl Entry {
    fn new(parent: Option<RunIndex>, agent: &Arc<str>, limits: &Limits) -> Self {
        let (max_depth, max_descendants) = (limits.depth.0, limits.descendants.0);
        Self { parent, agent: agent.clone(), max_depth, max_descendants, descendants: 0 }
    }
}

/// Every run that a tree has had. A run that has ended still counts as a descendant.
#[derive(Debug)]
pub struct RunTree(Vec<Entry>);

impl RunTree {
    /// The root run, created by [`RunTree::new`].
    pub const ROOT: RunIndex = RunIndex(0);

    /// A tree with only its root run.
    pub fn new(agent: &Arc<str>, limits: &Limits) -> Self {
        Self(vec![Entry::new(None, agent, limits)])
    }

    /// Adds all of `children` or none, checking the limits of `parent` and each of its ancestors.
    pub fn add_children(
        &mut self,
        parent: RunIndex,
        children: &[(&Arc<str>, &Limits)],
    ) -> Result<Vec<RunIndex>, Bound> {
        let count = children.len() as u64;
        let line = std::iter::successors(self.0.get(parent.0), |entry| self.0.get(entry.parent?.0));
        for (generations, ancestor) in (1_u64..).zip(line) {
            if children.iter().any(|(agent, _)| **agent == ancestor.agent) {
                return Err(Bound::Ancestry(ancestor.agent.clone()));
            }
            if generations > ancestor.max_depth {
                return Err(Bound::Depth(ancestor.max_depth));
            }
            if ancestor.descendants.saturating_add(count) > ancestor.max_descendants {
                return Err(Bound::Descendants(ancestor.max_descendants));
            }
        }
        let mut next = Some(parent);
        while let Some(ancestor) = next.and_then(|member| self.0.get_mut(member.0)) {
            ancestor.descendants = ancestor.descendants.saturating_add(count);
            next = ancestor.parent;
        }
        let first = self.0.len();
        self.0
            .extend(children.iter().map(|(agent, limits)| Entry::new(Some(parent), agent, limits)));
        Ok((first..self.0.len()).map(RunIndex).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Count;

    fn limits(depth: u64, descendants: u64) -> Limits {
        Limits { depth: Count(depth), descendants: Count(descendants), ..Limits::default() }
    }

    fn add_children(
        family: &mut RunTree,
        parent: RunIndex,
        agent: &str,
        own: Limits,
    ) -> Result<RunIndex, Bound> {
        family
            .add_children(parent, &[(&agent.into(), &own)])
            .map(|members| *members.first().unwrap())
    }

    #[test]
    fn a_childs_own_limits_cannot_loosen_an_ancestors() {
        let (mut family, loose) = (RunTree::new(&"desk".into(), &limits(2, 3)), limits(32, 99));
        let clerk = add_children(&mut family, RunTree::ROOT, "clerk", loose).unwrap();
        let runner = add_children(&mut family, clerk, "runner", loose).unwrap();
        assert_eq!(add_children(&mut family, runner, "page", loose), Err(Bound::Depth(2)));
        assert_eq!(
            add_children(&mut family, clerk, "desk", loose),
            Err(Bound::Ancestry("desk".into()))
        );
        assert!(add_children(&mut family, clerk, "runner", loose).is_ok());
        assert_eq!(add_children(&mut family, clerk, "runner", loose), Err(Bound::Descendants(3)));
    }

    #[test]
    fn a_group_that_does_not_fit_takes_no_place() {
        let mut family = RunTree::new(&"desk".into(), &limits(1, 2));
        let child = (&Arc::from("clerk"), &limits(0, 0));
        assert_eq!(family.add_children(RunTree::ROOT, &[child; 3]), Err(Bound::Descendants(2)));
        assert_eq!(family.add_children(RunTree::ROOT, &[child; 2]).unwrap().len(), 2);
    }
}
