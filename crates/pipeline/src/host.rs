//! What the engine needs from the program around it. It is only ever called on the thread that consumes rows.

use std::sync::OnceLock;

use crate::Result;

pub trait Host: Sync {
    /// Runs `work`, which may block. Python lets go of the GIL meanwhile.
    fn unlocked(&self, work: &mut (dyn FnMut() + Send));

    /// Fails with [`crate::Error::Interrupted`] if the user has asked to stop.
    fn check_interrupt(&self) -> Result<()>;

    fn warn(&self, message: &str);
}

struct Standalone;

impl Host for Standalone {
    fn unlocked(&self, work: &mut (dyn FnMut() + Send)) {
        work();
    }

    fn check_interrupt(&self) -> Result<()> {
        Ok(())
    }

    fn warn(&self, message: &str) {
        eprintln!("penstock: {message}");
    }
}

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();

/// Only the first call counts. Without one, warnings go to standard error.
pub fn set_host(host: &'static dyn Host) {
    HOST.get_or_init(|| host);
}

pub(crate) fn host() -> &'static dyn Host {
    HOST.get().copied().unwrap_or(&Standalone)
}

/// [`Host::unlocked`] for work that has a result.
pub(crate) fn unlocked<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let (mut work, mut result) = (Some(work), None);
    host().unlocked(&mut || result = work.take().map(|work| work()));
    result.expect("the host runs the work once")
}
