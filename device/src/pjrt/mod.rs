//! A safe binding to the part of PJRT's C API that infeed uses.
//!
//! Every handle is owned by one value that destroys it, and keeps what it depends on alive:
//! buffers and executables hold their client, and plugins are never unloaded. PJRT's objects may
//! be used from any thread.
#![allow(unsafe_code)]

mod buffer;
mod client;
mod event;
mod executable;
mod pinning;
mod plugin;
mod proto;
mod sys;
mod values;

pub(crate) use buffer::{DeviceBuffer, Download, Lend};
pub(crate) use client::{Client, Device, Topology};
pub(crate) use event::Completion;
pub(crate) use executable::{Executable, LoadedExecutable};
pub(crate) use plugin::{Plugin, preload};
pub(crate) use values::Setting;
