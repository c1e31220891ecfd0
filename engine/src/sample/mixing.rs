//! MixUp and CutMix across the fields of finished slots.

use infeed_augment::{Key, Layout, Mix, Mixer, Pair, Scratch};
use infeed_tensor::{DType, Size};

use super::reader::Reader;
use super::{FieldReader, Workspace, in_field};
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Error, FieldShape, Parameter, Result};

pub(crate) struct Mixing {
    pub(super) mixer: Mixer,
    pub(super) size: Size,
    /// What happens to each tensor that the mix touches, with its place among the batch's.
    pub(super) tensors: Vec<(usize, Treatment)>,
}

/// What the mix does to one tensor.
#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// Blended or cut.
    Image(DType, Layout),
    /// Cut.
    Mask(DType),
    /// Blended, even where pixels are cut.
    Label(DType),
    /// Gets each partner's slot of the tensor with this index.
    Partner(usize),
    /// Gets each slot's weight.
    Weight,
}

impl Treatment {
    pub(super) fn label(dtype: DType) -> Result<Self> {
        ensure(
            dtype.is_float() && dtype != DType::Float64,
            "mixed labels need float32, float16 or bfloat16",
        )?;
        Ok(Self::Label(dtype))
    }
}

impl Mixing {
    pub(super) fn new(mix: Mix, fields: &[FieldReader], shapes: &[FieldShape]) -> Result<Self> {
        let mixer = Mixer::new(mix).map_err(Error::spec)?;
        let mut sizes =
            fields.iter().filter_map(|field| field.reader.pixels()).map(|p| p.output_size());
        let size = sizes.next().ok_or_else(|| Error::spec("there is no image field to mix"))?;
        ensure(sizes.all(|other| other == size), "all image fields must come out at one size")?;

        let mut tensors = Vec::new();
        for FieldReader { name, reader, output, views, .. } in fields {
            let dtype = || shapes[*output].dtype();
            let treatment = match reader {
                _ if views.is_some() => {
                    Err(Error::spec("views cannot be mixed; remove them, or the mix"))
                }
                Reader::Numbers(numbers) if numbers.is_mixed() => Treatment::label(dtype()),
                Reader::Mask(_) if mixer.blends() => {
                    Err(Error::spec("masks cannot be blended; use CutMix alone"))
                }
                Reader::Mask(_) => Ok(Treatment::Mask(dtype())),
                Reader::Boxes(_) => Err(Error::spec(
                    "it cannot be mixed; remove it, or give its image the op MixUp in place of the mix",
                )),
                _ if reader.patches().is_some() => {
                    Err(Error::spec("patches cannot be mixed; remove them, or the mix"))
                }
                Reader::Keypoints(_) | Reader::Coefficients(_) => {
                    Err(Error::spec("it cannot be mixed; remove it, or the mix"))
                }
                Reader::MixPartner { follows, .. } => {
                    let source = shapes.iter().position(|shape| shape.name() == follows);
                    Ok(Treatment::Partner(source.expect("it follows a field of numbers")))
                }
                Reader::MixWeight => Ok(Treatment::Weight),
                _ => match reader.pixels() {
                    Some(pixels) => Ok(Treatment::Image(dtype(), pixels.layout)),
                    None => continue,
                },
            };
            tensors.push((*output, treatment.map_err(|error| in_field(name, error))?));
        }
        Self::of_tensors(mixer, size, tensors)
    }

    pub(super) fn of_tensors(
        mixer: Mixer,
        size: Size,
        mut tensors: Vec<(usize, Treatment)>,
    ) -> Result<Self> {
        ensure(
            tensors.iter().any(|it| !matches!(it.1, Treatment::Image(..) | Treatment::Partner(_))),
            "no label would follow the mixed pixels; give the label field one_hot=CLASSES, or \
             mixed=true, or add MixWeight and MixPartner fields",
        )?;
        // Partners are copied before their source is blended.
        tensors.sort_by_key(|it| !matches!(it.1, Treatment::Partner(_)));
        Ok(Self { mixer, size, tensors })
    }

    pub(crate) fn group_size(&self) -> usize {
        self.mixer.group_size()
    }

    /// Whether all groups of a batch are mixed under the key of its first.
    pub(crate) fn is_per_batch(&self) -> bool {
        self.mixer.is_per_batch()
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

    /// Mixes one group, on a worker.
    pub(crate) fn mix(
        &self,
        key: Key,
        valid: &[bool],
        group: &mut impl Group,
        workspace: &mut Workspace,
    ) {
        workspace.stopwatch.lap(Stage::Parse);
        self.mix_with(key, valid, group, &workspace.buffers.scratch);
        workspace.stopwatch.lap(Stage::Mix);
    }

    pub(super) fn mix_with(
        &self,
        key: Key,
        valid: &[bool],
        group: &mut impl Group,
        scratch: &Scratch,
    ) {
        let pairs: Vec<_> = self.pairs(key, valid).collect();
        for &(index, treatment) in &self.tensors {
            if let Treatment::Partner(source) = treatment {
                let own = group.tensor(source).to_vec();
                group.tensor(index).copy_from_slice(&own);
            }
            let bytes = group.tensor(index);
            if let Treatment::Weight = treatment {
                for (slot, &is_valid) in bytes.chunks_mut(size_of::<f32>()).zip(valid) {
                    slot.copy_from_slice(&f32::from(is_valid).to_ne_bytes());
                }
            }
            let len = bytes.len() / valid.len();
            for pair in &pairs {
                let slots =
                    bytes.get_disjoint_mut(pair.slots.map(|slot| slot * len..(slot + 1) * len));
                apply(treatment, *pair, slots.expect("a pair is two slots of its group"), scratch);
            }
        }
    }
}

fn apply(treatment: Treatment, mut pair: Pair, slots: [&mut [u8]; 2], scratch: &Scratch) {
    match treatment {
        Treatment::Image(dtype, layout) => pair.mix(slots, dtype, layout, scratch),
        Treatment::Mask(dtype) => pair.mix(slots, dtype, Layout::ChannelsLast, scratch),
        Treatment::Label(dtype) => {
            pair.cut = None;
            pair.mix(slots, dtype, Layout::default(), scratch);
        }
        Treatment::Partner(_) if pair.weight == 1.0 => {}
        Treatment::Partner(_) => {
            let [first, second] = slots;
            first.swap_with_slice(second);
        }
        Treatment::Weight => {
            slots.into_iter().for_each(|slot| slot.copy_from_slice(&pair.weight.to_ne_bytes()));
        }
    }
}

/// The slots of one mixing group.
pub(crate) trait Group {
    /// All of them, in the tensor with this index.
    fn tensor(&mut self, index: usize) -> &mut [u8];
}
