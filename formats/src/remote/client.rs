//! A store with the runtime that drives it, for callers that are not async.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, mem, process, thread};

use infeed_tensor::sync::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::task::AbortHandle;

use super::stores::Store;
use super::{Object, Url};
use crate::Interrupt;

/// One thread moves and decrypts the bytes that about this many decode.
const CORES_PER_THREAD: usize = 6;

/// The clients made so far, one for each bucket or host.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<String, Arc<Client>>>);

impl Clients {
    /// The object or folder at a URL, which need not exist.
    pub fn object(&self, url: &str) -> io::Result<Object> {
        let url = Url::parse(url).map_err(io::Error::other)?;
        let mut clients = self.0.lock();
        if !clients.contains_key(url.origin) {
            let first = Connection::new(url.origin)?;
            let client = Client { origin: url.origin.into(), first, forked: Mutex::default() };
            clients.insert(url.origin.into(), Arc::new(client));
        }
        Object::new(Arc::clone(&clients[url.origin]), url)
    }
}

pub struct Client {
    origin: String,
    first: Connection,
    /// A forked child inherits no threads, so it connects again.
    forked: Mutex<Option<Connection>>,
}

impl Client {
    /// Starts a request, once it is among the oldest that the store lets fly.
    pub fn start<T, F>(self: &Arc<Self>, request: impl FnOnce(Arc<Store>) -> F) -> Transfer<T>
    where
        T: Send + 'static,
        F: Future<Output = io::Result<T>> + Send + 'static,
    {
        let start = |connection: &Connection| {
            let (runtime, store) = connection.parts.as_ref().expect("only dropping takes them");
            let (request, store) = (request(Arc::clone(store)), Arc::clone(store));
            Task::spawn(runtime, async move {
                let _turn = store.requests.acquire().await;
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
    /// Blocks until it ends, or until this thread is [interrupted](Interrupt).
    pub fn wait(self) -> io::Result<T> {
        self.task?.wait()
    }

    /// Gives it some time to end, however it does.
    pub fn give(self, time: Duration) {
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
            Interrupt::check()?;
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
