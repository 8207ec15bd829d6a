//! Sets how many rows the work before it keeps ready.

use std::sync::Arc;

use crate::error::ensure;
use crate::exec::{Context, Indexed, Lazy};
use crate::plan::{Role, Stage, stage};
use crate::{Dataset, Result};

stage! { PREFETCH: struct Prefetch(exactly 1) { prefetch: usize } }

impl Dataset {
    pub fn prefetch(&self, rows: usize) -> Result<Dataset> {
        ensure!(rows > 0, "prefetch needs a positive number of rows, not 0");
        self.then(Prefetch { prefetch: rows })
    }
}

impl Stage for Prefetch {
    fn role(&self) -> Role {
        Role::RowForRow
    }

    fn open(&self, cx: &Context, node: &Dataset) -> Result<Lazy> {
        Ok(cx.open_lazy(node.input())?.prefetch(self.prefetch))
    }

    fn index(&self, cx: &Context, node: &Dataset) -> Result<Arc<dyn Indexed>> {
        cx.index(node.input())
    }
}
