//! A field's ops, validated before any work starts.

use infeed_tensor::{DType, Size};

use crate::error::{Error, Result, ensure};
use crate::facts::{Facts, Needs};
use crate::form::{Form, Layout};
use crate::plan::Output;
use crate::{Key, Op, Plan};

/// The most records that one sample may be made of.
const MOST_RECORDS: usize = 64;

/// What a spec says of the stored images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    /// Their size, if it is stated.
    pub size: Option<Size>,
    /// Their channels once decoded.
    pub channels: usize,
}

/// What is known of every image at some point of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// `None` where it varies from sample to sample.
    pub size: Option<Size>,
    pub channels: usize,
    /// Whether values have left the range from 0 to 1 for good.
    pub normalized: bool,
}

impl Shape {
    /// Checks a list of ops in turn.
    pub fn through(&mut self, ops: &[Op]) -> Result {
        ops.iter().enumerate().try_for_each(|(index, op)| {
            op.transform().check(self).map_err(|error| error.in_op(index, op.name()))
        })
    }
}

/// A field's ops, with the type and shape that they produce.
#[derive(Clone, Debug)]
pub struct Chain {
    pub(crate) ops: Vec<Op>,
    needs: Needs,
    most_records: usize,
    input: Input,
    output: Form,
    layout: Layout,
}

impl Chain {
    /// Refuses ops that cannot apply to `input`, or that leave the output's size open.
    pub fn new(ops: &[Op], input: Input, dtype: Option<DType>, layout: Layout) -> Result<Self> {
        use DType::{BFloat16, Float16, Float32, UInt8, UInt16};
        ensure!(
            input.channels > 0 && input.size.is_none_or(|size| size.area() > 0),
            "an image needs at least one row, one column and one channel; correct the shape"
        );
        let mut shape = Shape { size: input.size, channels: input.channels, normalized: false };
        shape.through(ops)?;
        let size = shape.size.ok_or_else(|| {
            Error::new(match input.size {
                None => {
                    "the ops fix no output size, and a batch needs one; end them with an op such \
                     as Resize((height, width)) or CenterCrop, or state the stored shape"
                }
                Some(_) => {
                    "the ops give a size that varies from sample to sample, and a batch needs \
                     one; end them with an op such as Resize((height, width)) or CenterCrop"
                }
            })
        })?;
        let dtype = dtype.unwrap_or(if shape.normalized { Float32 } else { UInt8 });
        ensure!(
            matches!(dtype, UInt8 | UInt16 | Float16 | BFloat16 | Float32),
            "pixels cannot be {dtype}; use uint8, uint16, float16, bfloat16 or float32"
        );
        ensure!(
            dtype.is_float() || !shape.normalized,
            "{dtype} cannot hold normalised values; use a float type, or normalise in the step"
        );
        let output = Form { size, channels: shape.channels, dtype };
        ensure!(output.bytes() < 1 << 40, "a sample of {size} is too large; correct the size");
        let joins = ops.iter().filter_map(|op| op.transform().as_join());
        let most_records = joins.map(|join| join.inputs().0).fold(1, usize::saturating_mul);
        ensure!(
            most_records <= MOST_RECORDS,
            "the ops would join more than {MOST_RECORDS} records; use fewer Mosaic and MixUp ops"
        );
        Ok(Self { ops: ops.to_vec(), needs: Needs::of(ops)?, most_records, input, output, layout })
    }

    /// What the ops ask for beside pixels.
    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    /// The most records that a sample is made of.
    pub fn most_records(&self) -> usize {
        self.most_records
    }

    pub(crate) fn input_channels(&self) -> usize {
        self.input.channels
    }

    pub(crate) fn output(&self) -> Output {
        Output::Pixels(self.output.dtype, self.layout)
    }

    /// The type of the output.
    pub fn dtype(&self) -> DType {
        self.output.dtype
    }

    /// The shape of one sample, in its layout.
    pub fn shape(&self) -> [usize; 3] {
        let Form { size, channels, .. } = self.output;
        match self.layout {
            Layout::ChannelsLast => [size.height, size.width, channels],
            Layout::ChannelsFirst => [channels, size.height, size.width],
        }
    }

    /// Whether an image may come out differently under another key.
    pub fn is_random(&self) -> bool {
        self.ops.iter().any(|op| op.transform().is_random())
    }

    /// Draws every random parameter for an image of `size`, op `i` from `key.with(i)`. Ops that
    /// have [`needs`](Self::needs) or join images take [`arrange`](Self::arrange) instead.
    pub fn plan(&self, size: Size, key: Key, plan: &mut Plan) -> Result {
        self.check_size(size)?;
        plan.start(size, self.input.channels, self.output());
        (plan.facts, plan.view) = (Facts::of_size(size), 0);
        plan.add_all(&self.ops, key)
    }

    pub(crate) fn check_size(&self, size: Size) -> Result {
        ensure!(size.area() > 0, "the image is empty ({size})");
        if let Some(stated) = self.input.size {
            ensure!(
                size == stated,
                "the image is {size} but the stated shape is {stated}; correct the shape, or \
                 leave it out and resize"
            );
        }
        Ok(())
    }
}
