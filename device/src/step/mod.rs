//! A program with its state, in memory and as a folder (see docs/steps.md).

mod manifest;
mod state;
mod wrapper;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use infeed_engine::{Error, ErrorKind, FieldShape, Result};
use infeed_tensor::Array;

pub(crate) use manifest::Target;
pub(crate) use wrapper::device_shape;

use crate::{at, failure};
use manifest::Manifest;

const MANIFEST: &str = "step.json";
const STABLEHLO: &str = "step.mlir";
const EXECUTABLE: &str = "step.bin";
const STATE: &str = "state.safetensors";

/// A training step: a program from state and a batch to new state and metrics, with that state.
#[derive(Clone)]
pub struct Step {
    /// What error messages call the step.
    pub(crate) origin: String,
    pub(crate) program: Program,
    pub(crate) state: Vec<(String, Array)>,
    pub(crate) inputs: Vec<FieldShape>,
    pub(crate) metrics: Vec<FieldShape>,
    pub(crate) flops: Option<f64>,
}

#[derive(Clone)]
pub(crate) enum Program {
    /// Text for one device and the whole batch.
    StableHlo(Arc<str>),
    Compiled(Target, Arc<[u8]>),
}

impl Step {
    /// Reads a step's folder.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let manifest = read(&folder.join(MANIFEST), Manifest::parse)?;
        let program = match manifest.compiled {
            Some(target) => {
                read(&folder.join(EXECUTABLE), |bytes| Ok(Program::Compiled(target, bytes.into())))
            }
            None => read(&folder.join(STABLEHLO), |bytes| match str::from_utf8(bytes) {
                Ok(text) if !text.contains('\0') => Ok(Program::StableHlo(text.into())),
                _ => Err(failure("it is not text; write StableHLO as text, not as bytecode")),
            }),
        }?;
        let state = match &manifest.state[..] {
            [] => Vec::new(),
            names => read(&folder.join(STATE), |bytes| state::decode(bytes, names))?,
        };
        Ok(Self {
            origin: format!("the step in {}", folder.display()),
            program,
            state,
            inputs: manifest.inputs.into_iter().map(Into::into).collect(),
            metrics: manifest.metrics.into_iter().map(Into::into).collect(),
            flops: manifest.flops,
        })
    }

    /// Writes the step as a folder, which is made if need be. Each file is replaced whole.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let (file, program, compiled) = match &self.program {
            Program::StableHlo(text) => (STABLEHLO, text.as_bytes(), None),
            Program::Compiled(target, bytes) => (EXECUTABLE, &bytes[..], Some(target.clone())),
        };
        let manifest = Manifest {
            version: manifest::VERSION,
            state: self.state.iter().map(|(name, _)| name.clone()).collect(),
            inputs: self.inputs.iter().map(Into::into).collect(),
            metrics: self.metrics.iter().map(Into::into).collect(),
            flops: self.flops,
            compiled,
        };
        replace(&folder.join(file), program)?;
        replace(&folder.join(STATE), &state::encode(&self.state)?)?;
        replace(&folder.join(MANIFEST), manifest.to_json().as_bytes())
    }

    /// The fields that the step takes from each batch.
    pub fn inputs(&self) -> &[FieldShape] {
        &self.inputs
    }

    /// The state's tensors with their names, in the order of the program's arguments.
    pub fn state(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.state.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// Samples per step, or 0 for a step that takes no input.
    pub(crate) fn batch_size(&self) -> usize {
        self.inputs.first().map_or(0, |input| input.shape()[0])
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Step({})", self.origin)
    }
}

fn read<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = fs::read(path).map_err(|error| {
        let layout = format!("a step's folder holds {MANIFEST}, {STABLEHLO} and {STATE}");
        Error::new(ErrorKind::Io, format!("{}: {error}; {layout}", path.display()))
    })?;
    parse(&bytes).map_err(at(path.display()))
}

/// Writes a file so that a reader, or a crash, finds either the old contents or the new.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(contents)?;
        file.as_file().sync_data()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot write {}: {error}", path.display()))
    })
}
