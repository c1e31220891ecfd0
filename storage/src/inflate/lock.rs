//! The unfinished copy of a file, locked so that the ranks of a job inflate it once between them.

use std::fs::{self, File, TryLockError};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use infeed_runtime::{check_cancelled, with_timer};

use crate::LockFile;
use crate::cache::open_or_create;

/// A process that has not touched its copy for this long is taken to be suspended.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// A file that this process alone is writing. Dropping it unfinished removes it.
pub struct PartialCopy {
    pub file: LockFile,
    path: PathBuf,
}

/// How asking for a partial copy ended.
pub enum Claim {
    Ours(PartialCopy),
    /// Another process had it, and has finished or given up.
    Released,
    /// Another process has it and shows no sign of life, so its file has lost its name.
    Stalled,
}

impl PartialCopy {
    /// Locks and empties the file at `path`. While another process has it, this calls `waiting`.
    pub fn claim(path: &Path, patience: Duration, waiting: impl Fn()) -> io::Result<Claim> {
        let file = LockFile(open_or_create(path)?);
        let (mut modified, mut seen_at) = (SystemTime::UNIX_EPOCH, Instant::now());
        while let Err(refusal) = file.try_lock() {
            if let TryLockError::Error(error) = refusal {
                return Err(error);
            }
            check_cancelled()?;
            if std::mem::replace(&mut modified, file.metadata()?.modified()?) != modified {
                seen_at = Instant::now();
            } else if seen_at.elapsed() > patience {
                let is_first_to_notice = is_at(&file, path) && fs::remove_file(path).is_ok();
                return Ok(if is_first_to_notice { Claim::Stalled } else { Claim::Released });
            }
            waiting();
            thread::sleep(Duration::from_millis(10));
        }
        let partial = Self { file, path: path.to_owned() };
        if !is_at(&partial.file, path) {
            return Ok(Claim::Released);
        }
        partial.file.set_len(0)?;
        Ok(Claim::Ours(partial))
    }

    /// Runs `work`, and meanwhile shows those who wait that this process is alive. Writes alone
    /// would not: they stop while a bucket is retried or the disk is synced.
    pub fn while_alive<T>(&self, patience: Duration, work: impl FnOnce() -> T) -> T {
        let touch = || {
            let _ = self.file.set_modified(SystemTime::now());
            ControlFlow::Continue(())
        };
        with_timer(patience / 10, touch, work)
    }

    /// Gives the finished copy its name. If it has lost its own meanwhile, the open file still
    /// serves, and what has that name now is another process's unfinished copy.
    pub fn publish(&self, to: &Path) -> io::Result<()> {
        self.file.sync_data()?;
        match is_at(&self.file, &self.path).then(|| fs::rename(&self.path, to)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

impl Drop for PartialCopy {
    fn drop(&mut self) {
        if is_at(&self.file, &self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(it), Ok(there)) if it.ino() == there.ino())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(path: &Path) -> Claim {
        PartialCopy::claim(path, Duration::ZERO, || {}).unwrap()
    }

    #[test]
    fn a_stalled_writer_loses_its_file_and_never_publishes_its_rivals() {
        let cache = tempfile::tempdir().unwrap();
        let (partial, whole) = (cache.path().join("a.partial"), cache.path().join("a"));
        let Claim::Ours(stalled) = claim(&partial) else { panic!("nobody has it") };
        assert!(matches!(claim(&partial), Claim::Stalled));
        let Claim::Ours(rival) = claim(&partial) else { panic!("it was taken away") };
        stalled.publish(&whole).unwrap();
        drop(stalled);
        assert!(!whole.exists());
        rival.publish(&whole).unwrap();
        assert!(is_at(&rival.file, &whole));
    }

    #[test]
    fn a_writer_that_is_alive_touches_its_file_though_it_writes_nothing() {
        let cache = tempfile::tempdir().unwrap();
        let Claim::Ours(slow) = claim(&cache.path().join("a")) else { panic!("nobody has it") };
        slow.file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let is_touched = |_| {
            thread::sleep(Duration::from_millis(10));
            slow.file.metadata().unwrap().modified().unwrap() != SystemTime::UNIX_EPOCH
        };
        assert!(slow.while_alive(Duration::from_millis(10), || (0..6000).any(is_touched)));
    }
}
