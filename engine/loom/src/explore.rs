//! Running a model. Loom fails any schedule that deadlocks or races.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::thread::{self, JoinHandle};

/// Tries every schedule with at most so many forced switches, or `LOOM_MAX_PREEMPTIONS`.
pub fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let (mut builder, schedules) = (loom::model::Builder::new(), Arc::new(AtomicUsize::new(0)));
    let bound = *builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    let counter = Arc::clone(&schedules);
    builder.check(move || {
        counter.fetch_add(1, Relaxed);
        model();
    });
    println!("{} schedules with up to {bound} preemptions", schedules.load(Relaxed));
}

pub fn spawn<T: 'static, R: 'static>(
    shared: &Arc<T>,
    life: impl FnOnce(&Arc<T>) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Arc::clone(shared);
    thread::spawn(move || life(&shared))
}

pub fn join(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}
