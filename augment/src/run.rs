//! Running a plan: its steps take turns between two buffers, and end in the batch.

use infeed_tensor::{DType, Pixels};

use crate::custom::ImageMut;
use crate::error::{Result, ensure};
use crate::form::Form;
use crate::kernels::labels;
use crate::plan::Output;
use crate::scratch::Room;
use crate::step::Kernel;
use crate::{Plan, Scratch};

/// What a plan's steps need.
#[derive(Default)]
struct Needs {
    /// The steps that write a new image.
    maps: usize,
    /// Whether the last step is one of them.
    ends_with_map: bool,
    /// The bytes of the two buffers.
    buffers: [usize; 2],
    /// For the most demanding kernel.
    kernel: Room,
    /// The bytes of the last result.
    output: usize,
}

impl Needs {
    fn room(&self) -> Room {
        self.kernel.with::<u8>(self.buffers[0]).with::<u8>(self.buffers[1])
    }
}

impl Plan {
    fn needs(&self, source: DType) -> Needs {
        let mut needs = Needs::default();
        self.steps(source, &mut |step| {
            needs.kernel = needs.kernel.max(step.room());
            needs.ends_with_map = matches!(step.kernel, Kernel::Map(_));
            if needs.ends_with_map {
                // The result before this one was not the last after all, so it needs a buffer.
                let buffer = &mut needs.buffers[(needs.maps + 1) % 2];
                *buffer = needs.output.max(*buffer);
                needs.output = step.to.bytes();
                needs.maps += 1;
            }
        });
        needs
    }

    /// The bytes that a fresh [`Scratch`] holds after running this plan on pixels of type `source`.
    pub fn memory_needed(&self, source: DType) -> usize {
        self.needs(source).room().bytes()
    }

    /// Turns the pixels of [`region`](Self::region) into a sample, writing every byte of `out`,
    /// which must be aligned for its type. Calls `on_pass` with each pass's name as it ends.
    pub fn run(
        &self,
        region: Pixels,
        scratch: &mut Scratch,
        out: &mut [u8],
        on_pass: &mut dyn FnMut(&'static str),
    ) -> Result {
        let dtype = region.dtype();
        match self.output {
            Output::Pixels(..) => {
                ensure!(
                    matches!(dtype, DType::UInt8 | DType::UInt16 | DType::Float32),
                    "ops cannot read {dtype} pixels; store them as uint8, uint16 or float32"
                );
            }
            Output::Labels(_) => {
                ensure!(
                    labels::range(dtype).is_some() && !dtype.is_float(),
                    "a mask cannot be read from {dtype} values; store it as integers"
                );
            }
        }
        let planned = (self.region().size(), self.source_channels);
        let given = (region.size(), region.channels());
        ensure!(given == planned, "the plan is for pixels of {planned:?}, not {given:?}");
        let needs = self.needs(dtype);
        ensure!(
            out.len() == needs.output,
            "the sample has {} bytes, not {}",
            needs.output,
            out.len()
        );

        let isa = scratch.isa;
        let mut arena = scratch.arena(needs.room())?;
        let (mut next, mut last) = (arena.take(needs.buffers[0]), arena.take(needs.buffers[1]));
        let mut out = Some(out);
        let mut held: Option<Form> = None;
        let mut maps_left = needs.maps;
        let mut result = Ok(());
        self.steps(dtype, &mut |step| {
            if result.is_err() {
                return;
            }
            let form = step.to;
            match step.kernel {
                Kernel::Map(map) => {
                    maps_left -= 1;
                    if let Some(out) = out.take_if(|_| maps_left == 0) {
                        next = out;
                    }
                    let from = held.map_or(region, |held| held.view(last)).crop(step.region);
                    let to = ImageMut { form, bytes: &mut next[..form.bytes()] };
                    result = map.run(
                        self,
                        from,
                        to,
                        maps_left == 0 && needs.ends_with_map,
                        isa,
                        arena.lend(),
                    );
                    std::mem::swap(&mut next, &mut last);
                    held = Some(form);
                }
                Kernel::Edit(edit) => {
                    let image = ImageMut { form, bytes: &mut last[..form.bytes()] };
                    result = edit.run(self, image, isa, arena.lend());
                }
            }
            on_pass(step.name);
        });
        result
    }
}
