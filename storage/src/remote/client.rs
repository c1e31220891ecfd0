//! A store with the runtime that drives it, for callers that are not async.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{env, io, mem, process, thread};

use infeed_runtime::check_cancelled;
use infeed_runtime::sync::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::task::AbortHandle;

use super::store::Store;

/// One thread moves and decrypts the bytes that about this many decode.
const CORES_PER_THREAD: usize = 6;

/// The clients in use, by a digest of their origin and of the environment that set them up.
static CLIENTS: Mutex<Vec<(u64, Weak<Client>)>> = Mutex::new(Vec::new());

/// The way to one bucket or host.
pub struct Client {
    origin: String,
    first: Connection,
    /// A forked child inherits no threads, so it connects again.
    forked: Mutex<Option<Connection>>,
}

impl Client {
    /// The client for `origin`. Datasets share it, and so share its threads and connections.
    pub fn shared(origin: &str) -> io::Result<Arc<Self>> {
        let mut hasher = DefaultHasher::new();
        (origin, process::id(), env::vars_os().collect::<Vec<_>>()).hash(&mut hasher);
        let key = hasher.finish();
        // Never wait long: after a fork, the thread that held the lock may be gone.
        let clients = || CLIENTS.try_lock_for(Duration::from_millis(100));
        let in_use = clients().and_then(|all| {
            all.iter().filter(|it| it.0 == key).find_map(|(_, client)| client.upgrade())
        });
        if let Some(client) = in_use {
            return Ok(client);
        }
        let first = Connection::new(origin)?;
        let client = Arc::new(Self { origin: origin.into(), first, forked: Mutex::default() });
        if let Some(mut all) = clients() {
            all.retain(|(_, client)| client.strong_count() > 0);
            all.push((key, Arc::downgrade(&client)));
        }
        Ok(client)
    }

    /// Queues a request, which is sent once the process's budget of sockets allows.
    pub fn start<T, F>(self: &Arc<Self>, request: impl FnOnce(Arc<Store>) -> F) -> Transfer<T>
    where
        T: Send + 'static,
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        let start = |connection: &Connection| {
            let (runtime, store) = connection.parts.as_ref().expect("only dropping takes them");
            let (request, permit) = (request(Arc::clone(store)), store.sockets.acquire());
            Task::spawn(runtime, async move {
                let _permit = permit.await;
                request.await
            })
        };
        let task = if self.first.is_usable() {
            Ok(start(&self.first))
        } else {
            let mut forked = self.forked.lock();
            let usable = forked.take().filter(Connection::is_usable);
            let connection = usable.map_or_else(|| Connection::new(&self.origin), Ok);
            connection.map(|connection| start(forked.insert(connection)))
        };
        Transfer { task, _client: Arc::clone(self) }
    }
}

struct Connection {
    process: u32,
    parts: Option<(Runtime, Arc<Store>)>,
}

impl Connection {
    fn new(origin: &str) -> io::Result<Self> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(cores.div_ceil(CORES_PER_THREAD))
            .thread_name("infeed-network")
            .enable_all()
            .build()?;
        match Task::spawn(&runtime, Store::new(origin.to_owned())).wait() {
            Ok(store) => Ok(Self { process: process::id(), parts: Some((runtime, store.into())) }),
            Err(error) => {
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    fn is_usable(&self) -> bool {
        self.process == process::id()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        match self.parts.take() {
            // Waiting for the threads would panic inside the caller's own runtime.
            Some((runtime, _)) if self.is_usable() => runtime.shutdown_background(),
            // The sockets are the parent's, and so are any locks.
            inherited => mem::forget(inherited),
        }
    }
}

/// A request under way. Dropping it cancels the request.
pub struct Transfer<T> {
    task: io::Result<Task<T>>,
    /// Keeps the runtime running.
    _client: Arc<Client>,
}

impl<T: Send + 'static> Transfer<T> {
    /// Blocks until it ends, or until this thread's work is cancelled.
    pub fn wait(self) -> io::Result<T> {
        self.task?.wait()
    }

    /// Gives it some time to end, however it does.
    pub fn wait_at_most(self, time: Duration) {
        let _ = self.task.map(|task| task.outcome.recv_timeout(time));
    }
}

struct Task<T> {
    outcome: Receiver<io::Result<T>>,
    handle: AbortHandle,
}

impl<T: Send + 'static> Task<T> {
    fn spawn(
        runtime: &Runtime,
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> Self {
        let (sender, outcome) = mpsc::sync_channel(1);
        let task = runtime.spawn(async move { drop(sender.send(work.await)) });
        Self { outcome, handle: task.abort_handle() }
    }

    fn wait(self) -> io::Result<T> {
        loop {
            check_cancelled()?;
            match self.outcome.recv_timeout(Duration::from_millis(50)) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let cause = "the request could not be made; check the endpoint and the \
                                 credentials for stray characters";
                    return Err(io::Error::other(cause));
                }
            }
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}
