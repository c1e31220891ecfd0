//! Tasks whose records were requested together, and arrive in any order.

use infeed_formats::Record;
use infeed_runtime::sync::Mutex;

use super::task::{Content, Task};
use crate::Result;

pub(super) struct Window {
    /// For each record that was requested, its task and its position among that task's inputs.
    places: Vec<(usize, usize)>,
    /// Each task until it is complete, with the number of records that it lacks.
    waiting: Mutex<Vec<(Option<Task>, usize)>>,
}

impl Window {
    /// Every task must have some pending inputs.
    pub(super) fn new(tasks: Vec<Task>) -> Self {
        let mut places = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            places.extend(task.pending().map(|(input, _)| (index, input)));
        }
        let waiting = tasks.into_iter().map(|task| (task.pending().count(), task));
        Self { places, waiting: Mutex::new(waiting.map(|(len, task)| (Some(task), len)).collect()) }
    }

    /// Puts each record at its position, and returns the tasks that now have all of theirs.
    pub(super) fn deliver(
        &self,
        records: impl Iterator<Item = (usize, Result<Record>)>,
    ) -> Vec<Task> {
        let (mut waiting, mut complete) = (self.waiting.lock(), Vec::new());
        for (position, record) in records {
            let (index, input) = self.places[position];
            let (task, lacking) = &mut waiting[index];
            let input = &mut task.as_mut().expect("each record arrives once").inputs[input];
            // A record in another's slot would be wrong data that nothing later could notice.
            assert!(record.iter().all(|record| record.location.id == input.draw.id));
            input.content = record.map_or_else(Content::Failed, |it| Content::Record(it, None));
            *lacking -= 1;
            complete.extend(task.take_if(|_| *lacking == 0));
        }
        complete
    }
}
