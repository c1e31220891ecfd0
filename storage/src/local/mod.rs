//! Files on this machine or its mounts, read through mappings or with positioned reads.

mod bytes;
mod file;
mod mapping;
mod os;
mod residency;
mod sigbus;

pub use bytes::FileBytes;
pub(crate) use file::{LocalFile, with_retries};
pub use mapping::Mapping;
pub use os::descriptor_limit;
pub(crate) use os::{Stamp, is_on_network, raise_descriptor_limit};
pub use residency::make_resident;
