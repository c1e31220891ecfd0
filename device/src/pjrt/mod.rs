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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::{DeviceOptions, Platform};

    #[test]
    fn definitions_match_the_oldest_header_which_is_in_the_plugins_wheel() {
        let plugin = DeviceOptions::new().platform(Platform::Cpu).find_plugin().unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("probe.c"), super::sys::header_probe()).unwrap();
        let compiler = Command::new("cc")
            .args(["-fsyntax-only", "-I"])
            .args([plugin.with_file_name("include"), folder.path().join("probe.c")])
            .output()
            .unwrap();
        assert!(compiler.status.success(), "{}", String::from_utf8_lossy(&compiler.stderr));
    }
}
