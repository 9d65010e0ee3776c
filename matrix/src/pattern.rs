//! Sets of cells, as `[[exclude]]` and `[[expect-fail]]` describe them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Axis, Coordinates, InputError, List, Selector, Stage};

/// One `[[exclude]]` or `[[expect-fail]]` table. A cell matches when every named axis does.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pattern {
    torch: Option<List<Selector>>,
    cuda: Option<List<Selector>>,
    rocm: Option<List<Selector>>,
    gcc: Option<List<Selector>>,
    python: Option<List<Selector>>,
    glibc: Option<List<Selector>>,
    setuptools: Option<List<Selector>>,
    pub(crate) stage: Option<Stage>,
    pub(crate) reason: Option<String>,
}

impl Pattern {
    fn named(&self) -> impl Iterator<Item = (Axis, &[Selector])> {
        let lists = [
            &self.torch,
            &self.cuda,
            &self.rocm,
            &self.gcc,
            &self.python,
            &self.glibc,
            &self.setuptools,
        ];
        Axis::ALL.into_iter().zip(lists).filter_map(|(axis, list)| Some((axis, &*list.as_ref()?.0)))
    }

    pub(crate) fn matches(&self, cell: &Coordinates) -> bool {
        self.named().all(|(axis, list)| list.iter().any(|item| item.matches(cell.get(&axis))))
    }

    /// Refuses a table that would match everything, or nothing, without saying so.
    pub(crate) fn check(&self) -> Result<(), InputError> {
        if self.named().next().is_none() {
            return Err(InputError::new("it names no axis"));
        }
        for (axis, list) in self.named() {
            let unfixed = |item| matches!(item, &Selector::Latest | &Selector::Path(_));
            if list.is_empty() || list.iter().any(unfixed) {
                return Err(InputError(format!(
                    "`{axis}` must list versions or ranges, such as \"2.6\" or \"2.6..\""
                )));
            }
        }
        Ok(())
    }
}
