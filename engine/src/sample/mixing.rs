//! MixUp and CutMix across the fields of finished slots.

use infeed_augment::{Key, Layout, Mix, Mixer, Pair};
use infeed_tensor::{DType, Size};

use super::reader::Reader;
use super::{FieldReader, Workspace, in_field};
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Error, FieldShape, Parameter, Result};

pub(crate) struct Mixing {
    mixer: Mixer,
    size: Size,
    tensors: Vec<Mixed>,
}

struct Mixed {
    /// Its place among the batch's tensors.
    index: usize,
    dtype: DType,
    /// `None` for labels, which are blended even where pixels are cut.
    layout: Option<Layout>,
}

impl Mixing {
    pub(super) fn new(mix: Mix, fields: &[FieldReader], shapes: &[FieldShape]) -> Result<Self> {
        let mixer = Mixer::new(mix).map_err(Error::spec)?;
        let mut sizes =
            fields.iter().filter_map(|field| field.reader.pixels()).map(|p| p.output_size());
        let size = sizes.next().ok_or_else(|| Error::spec("there is no image field to mix"))?;
        ensure(sizes.all(|other| other == size), "all image fields must come out at one size")?;

        let mut tensors = Vec::new();
        for FieldReader { name, reader, output: index, .. } in fields {
            let refuse = |cause: &str| Err(in_field(name, Error::spec(cause)));
            let layout = match reader {
                Reader::Numbers(numbers) if !numbers.is_mixed() => continue,
                Reader::Numbers(numbers)
                    if !numbers.dtype().is_float() || numbers.dtype() == DType::Float64 =>
                {
                    return refuse("mixed labels need float32, float16 or bfloat16");
                }
                Reader::Numbers(_) => None,
                Reader::Mask(_) if mixer.blends() => {
                    return refuse("masks cannot be blended; use CutMix alone");
                }
                Reader::Mask(_) => Some(Layout::ChannelsLast),
                Reader::Boxes(_) | Reader::Coefficients(_) => {
                    return refuse("it cannot be mixed; remove it, or the mix");
                }
                _ => match reader.pixels() {
                    Some(pixels) => Some(pixels.layout),
                    None => continue,
                },
            };
            tensors.push(Mixed { index: *index, dtype: shapes[*index].dtype(), layout });
        }
        ensure(
            tensors.len() > fields.iter().filter_map(|field| field.reader.pixels()).count(),
            "no label would follow the mixed pixels; give the label field one_hot=CLASSES, or mixed=true",
        )?;
        Ok(Self { mixer, size, tensors })
    }

    pub(crate) fn group_size(&self) -> usize {
        self.mixer.group_size()
    }

    /// A group's pairs, without those in which a slot is not valid.
    fn pairs(&self, key: Key, valid: &[bool]) -> impl Iterator<Item = Pair> {
        self.mixer.pairs(self.size, key).filter(|pair| pair.slots.iter().all(|&slot| valid[slot]))
    }

    /// What was drawn for a `member` of the group that starts at slot `first` of the global batch.
    pub(crate) fn parameters(
        &self,
        key: Key,
        valid: &[bool],
        first: usize,
        member: usize,
    ) -> Vec<Parameter> {
        let Some(pair) = self.pairs(key, valid).find(|pair| pair.slots.contains(&member)) else {
            return Vec::new();
        };
        let partner = first + pair.slots[0] + pair.slots[1] - member;
        let cut = pair.cut.iter().flat_map(|cut| {
            [("top", cut.top), ("left", cut.left), ("height", cut.height), ("width", cut.width)]
        });
        let places = cut.chain([("partner", partner)]).map(|(name, value)| (name, value as f64));
        let parameter = |(name, value): (&str, f64)| Parameter {
            field: String::new(),
            op: "Mix".into(),
            name: name.into(),
            value,
        };
        places.chain([("weight", pair.weight.into())]).map(parameter).collect()
    }

    /// Mixes one group.
    pub(crate) fn mix(
        &self,
        key: Key,
        valid: &[bool],
        group: &mut impl Group,
        workspace: &mut Workspace,
    ) {
        workspace.stopwatch.lap(Stage::Parse);
        for pair in self.pairs(key, valid) {
            for &Mixed { index, dtype, layout } in &self.tensors {
                let mut pair = pair;
                pair.cut = layout.and(pair.cut);
                let bytes = group.tensor(index);
                let len = bytes.len() / valid.len();
                let slots =
                    bytes.get_disjoint_mut(pair.slots.map(|slot| slot * len..(slot + 1) * len));
                let slots = slots.expect("a pair is two slots of its group");
                pair.mix(slots, dtype, layout.unwrap_or_default(), &workspace.buffers.scratch);
            }
        }
        workspace.stopwatch.lap(Stage::Mix);
    }
}

/// The slots of one mixing group.
pub(crate) trait Group {
    /// All of them, in the tensor with this index.
    fn tensor(&mut self, index: usize) -> &mut [u8];
}
