//! The header of a VP8 key frame.

use std::array::from_fn;

use infeed_tensor::Size;

use super::bools::Bools;
use super::filter::Strength;
use super::tables::{
    AC_STEPS, DC_STEPS, DEFAULT_TOKEN_PROBABILITIES, KEEPING_PROBABILITIES, TokenProbabilities,
};
use super::transform::Steps;
use crate::riff::number;

/// The bytes before the first partition.
const TAG_LEN: usize = 10;

/// What the macroblocks of one segment share.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) steps: Steps,
    /// For those that are predicted whole, and block by block.
    pub(super) strengths: [Strength; 2],
}

pub(super) struct Header<'a> {
    /// The rest of the first partition.
    pub(super) modes: Bools<'a>,
    /// The rows of macroblocks take the first `partitions` of these in turn.
    pub(super) tokens: [Bools<'a>; 8],
    pub(super) partitions: usize,
    pub(super) segments: [Segment; 4],
    /// `None` if macroblocks do not say which segment they are in, or whether they have tokens.
    pub(super) segment_probabilities: Option<[u8; 3]>,
    pub(super) skip_probability: Option<u8>,
    pub(super) token_probabilities: TokenProbabilities,
}

/// `None` unless the bytes start as a key frame does.
pub(super) fn size_of_frame(frame: &[u8]) -> Option<Size> {
    let &[tag, _, _, 0x9D, 0x01, 0x2A, w0, w1, h0, h1] = frame.first_chunk::<TAG_LEN>()? else {
        return None;
    };
    let side = |bytes| usize::from(u16::from_le_bytes(bytes) % (1 << 14));
    (tag % 2 == 0).then(|| Size::new(side([h0, h1]), side([w0, w1])))
}

impl<'a> Header<'a> {
    /// `None` if the partitions reach past the frame's end.
    pub(super) fn read(frame: &'a [u8]) -> Option<Self> {
        let (tag, rest) = frame.split_at_checked(TAG_LEN)?;
        let (first, rest) = rest.split_at_checked(number(&tag[..3]) >> 5)?;
        let mut bools = Bools::new(first);
        // The colour space and the need to clamp, neither of which changes the pixels.
        bools.number(2);
        let (segmentation, segment_probabilities) = Segmentation::read(&mut bools);

        let (is_simple, level, sharpness) = (bools.flag(), bools.number(6), bools.number(3));
        let has_changes = bools.flag() && bools.flag();
        // Four for the frame that is predicted from and four for the mode. A key frame uses two.
        let changes: [i16; 8] = from_fn(|_| if has_changes { bools.signed_or_zero(6) } else { 0 });

        let partitions = 1 << bools.number(2);
        let (lens, mut rest) = rest.split_at_checked(3 * (partitions - 1))?;
        let mut tokens = [Bools::new(&[]); 8];
        for (tokens, len) in tokens.iter_mut().zip(lens.chunks(3)) {
            *tokens = Bools::new(rest.split_off(..number(len))?);
        }
        tokens[partitions - 1] = Bools::new(rest);

        let quantiser = bools.number(7);
        let offsets = from_fn(|_| bools.signed_or_zero(4));
        let segments = from_fn(|segment| {
            let [quantiser, own_level] = segmentation.of(segment, [quantiser, level]);
            let strengths = [0, changes[4]].map(|change| {
                let own_level = if level == 0 { 0 } else { own_level + changes[0] + change };
                Strength::new(own_level.clamp(0, 63) as u8, sharpness, is_simple)
            });
            Segment { steps: steps(quantiser, offsets), strengths }
        });

        // Whether later frames keep the probabilities.
        bools.flag();
        let token_probabilities = from_fn(|at| match bools.read(KEEPING_PROBABILITIES[at]) {
            true => bools.number(8),
            false => DEFAULT_TOKEN_PROBABILITIES[at],
        });
        let skip_probability = bools.flag().then(|| bools.number(8));
        Some(Self {
            modes: bools,
            tokens,
            partitions,
            segments,
            segment_probabilities,
            skip_probability,
            token_probabilities,
        })
    }
}

/// Each segment's quantiser and level of filtering.
#[derive(Default)]
struct Segmentation {
    values: [[i16; 4]; 2],
    /// Otherwise they are added to the frame's.
    are_absolute: bool,
}

impl Segmentation {
    fn read(bools: &mut Bools) -> (Self, Option<[u8; 3]>) {
        if !bools.flag() {
            return Default::default();
        }
        let (has_map, mut this) = (bools.flag(), Self { are_absolute: true, ..Self::default() });
        if bools.flag() {
            this.are_absolute = bools.flag();
            this.values = [7, 6].map(|bits| from_fn(|_| bools.signed_or_zero(bits)));
        }
        (this, has_map.then(|| from_fn(|_| if bools.flag() { bools.number(8) } else { 255 })))
    }

    fn of(&self, segment: usize, frames: [u8; 2]) -> [i16; 2] {
        from_fn(|at| {
            self.values[at][segment] + i16::from(frames[at]) * i16::from(!self.are_absolute)
        })
    }
}

fn steps(quantiser: i16, [luma_dc, means_dc, means_ac, chroma_dc, chroma_ac]: [i16; 5]) -> Steps {
    let index = |offset: i16| (quantiser + offset).clamp(0, 127) as usize;
    let (dc, ac) = (|offset| DC_STEPS[index(offset)], |offset| AC_STEPS[index(offset)]);
    Steps::new(
        [dc(luma_dc), ac(0)],
        [dc(chroma_dc).min(132), ac(chroma_ac)],
        [2 * dc(means_dc), (ac(means_ac) * 31 / 20).max(8)],
    )
}
