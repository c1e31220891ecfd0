//! Loading a plugin and calling into it.

use std::path::{Path, PathBuf};
use std::{mem, ptr};

use infeed_engine::Result;
use infeed_runtime::sync::Mutex;
use libloading::Library;

use super::sys::{self, Call, Handle};
use super::values::text;
use crate::failure;

/// Older plugins lack the partitioner that steps are compiled with.
const OLDEST_MINOR_VERSION: i32 = 70;

/// A plugin may be initialised only once, and its threads outlive any use: it is never unloaded.
static LOADED: Mutex<Vec<&'static Plugin>> = Mutex::new(Vec::new());

/// A loaded, initialised plugin.
pub(crate) struct Plugin {
    path: PathBuf,
    minor_version: i32,
    functions: &'static [Option<unsafe extern "C" fn(Handle) -> Handle>],
}

/// Loads a library for good, so that a plugin which asks for it by name gets this copy.
pub(crate) fn preload(path: &Path) -> bool {
    // SAFETY: the library was installed for the plugin, and is trusted as the plugin is.
    unsafe { Library::new(path) }.map(mem::forget).is_ok()
}

impl Plugin {
    pub(crate) fn load(path: &Path) -> Result<&'static Self> {
        let refuse = |cause: String| failure(format!("PJRT plugin {}: {cause}", path.display()));
        // Links are not followed: a plugin finds its libraries relative to where it is installed.
        let path = std::path::absolute(path).map_err(|error| refuse(error.to_string()))?;
        let mut loaded = LOADED.lock();
        if let Some(plugin) = loaded.iter().find(|plugin| plugin.path == path) {
            return Ok(plugin);
        }
        let plugin = Self::open(path).map_err(refuse)?;
        // SAFETY: the call takes no pointers.
        unsafe { plugin.call(sys::PluginInitialize::default()) }
            .map_err(|error| refuse(error.to_string()))?;
        let plugin = Box::leak(Box::new(plugin));
        loaded.push(plugin);
        Ok(plugin)
    }

    fn open(path: PathBuf) -> Result<Self, String> {
        // SAFETY: loading runs the library's code; naming it as a plugin is the user's trust in it.
        let library = unsafe { Library::new(&path) }.map_err(|error| error.to_string())?;
        let library = mem::ManuallyDrop::new(library);
        // SAFETY: PJRT defines this symbol's type. It returns a table that lives as long as the
        // library, and every version of that table starts with `sys::Api`.
        let (start, api) = unsafe {
            let entry = library.get::<unsafe extern "C" fn() -> *const sys::Api>(b"GetPjrtApi");
            let start = entry.map_err(|_| "it has no GetPjrtApi, so it is not a PJRT plugin")?();
            (start, start.as_ref().ok_or("GetPjrtApi returned nothing")?)
        };
        let (major, minor) = (api.version.major_version, api.version.minor_version);
        if major != 0 || minor < OLDEST_MINOR_VERSION {
            let upgrade = if major > 0 { "infeed" } else { "the plugin's package" };
            return Err(format!(
                "it speaks PJRT {major}.{minor}, but infeed needs 0.{OLDEST_MINOR_VERSION} or a \
                 later 0.x; upgrade {upgrade}"
            ));
        }
        let slots = api.struct_size.saturating_sub(size_of::<sys::Api>()) / size_of::<Handle>();
        // SAFETY: function pointers fill the rest of the `struct_size` bytes.
        let functions = unsafe { std::slice::from_raw_parts(start.add(1).cast(), slots) };
        Ok(Self { path, minor_version: minor, functions })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The version of PJRT that the plugin speaks.
    pub(crate) fn version(&self) -> String {
        format!("0.{}", self.minor_version)
    }

    /// Calls the function that takes `args`, and gives them back with the outputs filled in.
    ///
    /// # Safety
    /// The pointers in `args` must meet the header's contract for that function.
    pub(super) unsafe fn call<A: Call>(&self, mut args: A) -> Result<A> {
        let Some(Some(function)) = self.functions.get(A::SLOT) else {
            return Err(failure(format!("the plugin has no {}; upgrade it", A::NAME)));
        };
        // SAFETY: the slot's function takes this struct, and returns an error that we then own.
        unsafe { self.check(function(ptr::from_mut(&mut args).cast())) }.map(|()| args)
    }

    /// Turns an error's handle into its message.
    ///
    /// # Safety
    /// `error` is null, or an error of this plugin that nothing else will use.
    pub(super) unsafe fn check(&self, error: Handle) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the error is alive until the second call, and its message with it.
        unsafe {
            let args = self.call_void(sys::ErrorMessage { error, ..<_>::default() });
            let message = text(args.message, args.message_size);
            self.call_void(sys::ErrorDestroy { error, ..<_>::default() });
            Err(failure(message))
        }
    }

    /// Like [`Self::call`], for the two functions that return nothing.
    unsafe fn call_void<A: Call>(&self, mut args: A) -> A {
        if let Some(&Some(function)) = self.functions.get(A::SLOT) {
            // SAFETY: this is the function's real type.
            unsafe {
                let function: unsafe extern "C" fn(*mut A) = mem::transmute(function);
                function(&raw mut args);
            }
        }
        args
    }
}
