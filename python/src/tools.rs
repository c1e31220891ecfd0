//! The data tools. Each takes its options as a dict and returns its report as one.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use infeed::internal::runtime::sync::Mutex;
use infeed::{ConvertOptions, IndexOptions, InspectOptions, RepairOptions, VerifyOptions};
use pyo3::prelude::*;

use crate::calls::{SIGNAL_INTERVAL, brief, context};
use crate::spec::{from_python, report};

/// What a tool's thread and the caller's share.
#[derive(Default)]
pub struct Link {
    pub stop: Arc<AtomicBool>,
    /// The records done and their total, until Python has been told.
    progress: Arc<Mutex<Option<(u64, u64)>>>,
}

/// Declares a function that runs `$work` with `$options` set up to report to a [`Link`].
macro_rules! tool {
    ($name:ident($($argument:ident: $type:ty),*) with $options:ty) => {
        #[pyfunction]
        pub fn $name<'py>(
            $($argument: $type,)*
            options: &Bound<'py, PyAny>,
            threads: Option<usize>,
            progress: Option<&Bound<'py, PyAny>>,
        ) -> PyResult<Bound<'py, PyAny>> {
            let (py, link) = (options.py(), Link::default());
            let latest = Arc::clone(&link.progress);
            let options = (threads.into_iter().fold(from_python(options)?, <$options>::threads))
                .stop_when(Arc::clone(&link.stop))
                .progress(move |done, total| *latest.lock() = Some((done, total)));
            report(py, &run(py, &link, progress, move || infeed::$name($($argument,)* &options))?)
        }
    };
}

tool!(convert(inputs: Vec<PathBuf>, output: PathBuf) with ConvertOptions);
tool!(inspect(sources: Vec<PathBuf>) with InspectOptions);
tool!(verify(sources: Vec<PathBuf>) with VerifyOptions);
tool!(repair(sources: Vec<PathBuf>) with RepairOptions);
tool!(index(sources: Vec<PathBuf>) with IndexOptions);

/// After Ctrl-C, or an exception in `progress`, the work has ended by the time this returns, so
/// the same call can resume it at once.
pub fn run<R: Send>(
    py: Python<'_>,
    link: &Link,
    progress: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce() -> infeed::Result<R> + Send,
) -> PyResult<R> {
    let (alive, ended) = mpsc::channel::<()>();
    let ended = Mutex::new(ended);
    let has_ended =
        || Ok(ended.lock().recv_timeout(SIGNAL_INTERVAL) != Err(RecvTimeoutError::Timeout));
    let watch = || loop {
        let is_over = brief(py, has_ended)?;
        if let (Some(callback), Some(counts)) =
            (progress, py.detach(|| link.progress.lock().take()))
        {
            callback.call1(counts)?;
        }
        if is_over {
            return PyResult::Ok(());
        }
        py.check_signals()?;
    };
    thread::scope(|scope| {
        let worker =
            thread::Builder::new().name("infeed-tool".into()).spawn_scoped(scope, || {
                let _alive = alive;
                context(None).run(work)
            })?;
        let watched = watch();
        link.stop.store(true, Relaxed);
        let result = py.detach(|| worker.join()).unwrap_or_else(|it| std::panic::resume_unwind(it));
        watched?;
        brief(py, || result)
    })
}
