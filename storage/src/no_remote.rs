//! What takes the place of `remote` without the cargo feature `buckets`.
//!
//! Every use of a URL starts with [`Client::shared`], which refuses. These types have no values, so
//! the compiler proves that nothing gets further.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::storage::Version;
use crate::{Entry, Object, Pending, Stream, Url};

pub enum Client {}

impl Client {
    pub fn shared(_origin: &str) -> io::Result<Arc<Self>> {
        Err(io::Error::other(
            "URLs need infeed's cargo feature `buckets`, which this program was built without; \
             turn it on, or use local files",
        ))
    }
}

#[derive(Clone)]
pub struct Address(Infallible);

impl Address {
    pub fn new(client: Arc<Client>, _: &str, _: Url) -> io::Result<Self> {
        match *client {}
    }

    pub fn child(&self, _: &str) -> io::Result<Self> {
        match self.0 {}
    }

    pub fn beside(&self, _: &str) -> Self {
        match self.0 {}
    }

    pub fn version(&self) -> io::Result<Version> {
        match self.0 {}
    }

    pub fn open(&self, _: Version) -> Arc<dyn Object> {
        match self.0 {}
    }

    pub fn download(&self, _: Version) -> Box<dyn Stream> {
        match self.0 {}
    }

    pub fn read(&self, _: Option<Range<u64>>) -> Pending<Vec<u8>> {
        match self.0 {}
    }

    pub fn list(&self, _: &str, _: bool) -> io::Result<Vec<Entry>> {
        match self.0 {}
    }

    pub fn upload(&self, _: &File) -> io::Result<()> {
        match self.0 {}
    }

    pub fn remove(&self) -> io::Result<()> {
        match self.0 {}
    }
}
