//! One decode for all the fields and views that read the same image.
//!
//! A region's pixels do not depend on what else is decoded, so sharing changes no byte. It is only
//! ever tried: if it fails or finds no memory, each field decodes for itself and reports what is wrong.

use infeed_tensor::{DType, Pixels, Rect};

use super::reader::Reader;
use super::source::{Decoding, Seeking, Source};
use super::stack::{pack, sized};
use super::workspace::{Buffers, Unfinished};
use super::{FieldReader, Recipe, Sample, Workspace};
use crate::stats::Stage;

/// What it costs to start a decode, as a share of decoding the whole image.
const START_COST: f64 = 0.05;

/// An image that is read more than once for a slot.
pub(super) struct Sharing {
    decoding: Decoding,
    /// For each field that reads it, the place of the one whose ops decide the region.
    leaders: Vec<usize>,
}

impl Sharing {
    pub(super) fn among(fields: &[FieldReader]) -> Vec<Self> {
        let (mut all, mut leader) = (Vec::<Self>::new(), 0);
        for (index, field) in fields.iter().enumerate() {
            leader = if field.is_follower { leader } else { index };
            let (Reader::Image(image), Reader::Image(first)) =
                (&field.reader, &fields[leader].reader)
            else {
                continue;
            };
            let is_plain = |it: &&Decoding| {
                first.field.chain.most_records() == 1
                    && first.decodings.iter().any(|own| own.is_like(it))
            };
            for decoding in image.decodings.iter().filter(is_plain) {
                match all.iter_mut().find(|it| it.decoding.is_like(decoding)) {
                    Some(sharing) => sharing.leaders.push(leader),
                    None => all.push(Self { decoding: decoding.clone(), leaders: vec![leader] }),
                }
            }
        }
        all.retain(|it| it.leaders.len() > 1 || fields[it.leaders[0]].views > Some(1));
        all
    }
}

/// The regions that were decoded for a slot's own record, one for each [`Sharing`].
#[derive(Default)]
pub(super) struct SharedImages(Vec<SharedImage>);

struct SharedImage {
    decoding: Decoding,
    bytes: Vec<u8>,
    /// `None` unless the bytes are this slot's.
    held: Option<(Rect, DType)>,
}

impl SharedImages {
    pub(super) fn held_bytes(&self) -> usize {
        self.0.iter().map(|image| image.bytes.capacity()).sum()
    }

    /// A region of the image, if all of it is here in that type.
    pub(super) fn get(
        &self,
        decoding: &Decoding,
        dtype: DType,
        wanted: Rect,
    ) -> Option<Pixels<'_>> {
        let image = self.0.iter().find(|image| image.decoding.is_like(decoding))?;
        let (region, _) = image.held.filter(|&held| held == (around(held.0, wanted), dtype))?;
        let all = Pixels::packed(&image.bytes, dtype, region.size(), decoding.options.channels);
        Some(all.crop(Rect {
            top: wanted.top - region.top,
            left: wanted.left - region.left,
            ..wanted
        }))
    }
}

fn around(one: Rect, other: Rect) -> Rect {
    let (top, left) = (one.top.min(other.top), one.left.min(other.left));
    let (bottom, right) = (one.bottom().max(other.bottom()), one.right().max(other.right()));
    Rect { top, left, height: bottom - top, width: right - left }
}

impl Recipe {
    /// Decodes once what several fields or views will read, where that is less work.
    pub(super) fn decode_shared(&self, sample: &Sample, workspace: &mut Workspace) {
        for (index, sharing) in self.sharings.iter().enumerate() {
            let images = &mut workspace.buffers.shared.0;
            if images.len() == index {
                let decoding = sharing.decoding.clone();
                images.push(SharedImage { decoding, bytes: Vec::new(), held: None });
            }
            workspace.stopwatch.lap(Stage::Parse);
            let held = self.share(index, sample, workspace).ok().flatten();
            workspace.buffers.shared.0[index].held = held;
            workspace.stopwatch.lap(Stage::Decode);
        }
    }

    fn share(
        &self,
        index: usize,
        sample: &Sample,
        workspace: &mut Workspace,
    ) -> Result<Option<(Rect, DType)>, Unfinished> {
        let (Sharing { decoding, leaders }, held) = (&self.sharings[index], workspace.held_bytes());
        let Workspace { buffers, reservation, stopwatch, new_seek_points, part } = workspace;
        let Buffers { decoder, plans, shared, .. } = buffers;
        let source = decoding.open(sample, decoder)?;
        if let Source::Decoded(_) = source {
            return Ok(None);
        }
        let (size, dtype) = (source.size(), source.dtype());
        let start_cost = (START_COST * size.area() as f64) as usize;
        let (mut region, mut apart) = (None, 0);
        for leader in leaders.iter().map(|&leader| &self.fields[leader]) {
            let field = leader.reader.pixels().expect("only images lead images");
            field.note(sample, size, dtype, plans)?;
            for turn in leader.turns(sample.key) {
                field.arrange(1, turn, plans, part)?;
                let own = plans.lead.region(0);
                region = Some(region.map_or(own, |so_far| around(so_far, own)));
                apart += start_cost + own.size().area();
            }
        }
        // Without seek points, a decode goes through all that comes before its region.
        let is_cheaper =
            |region: &Rect| !source.uses_seek_points() || start_cost + region.size().area() < apart;
        let Some(region) = region.filter(is_cheaper) else { return Ok(None) };

        let seeking = Seeking::new(sample, &decoding.feature, &source, new_seek_points);
        let request = seeking.request(region, 1);
        let len = region.size().area() * decoding.options.channels * dtype.size();
        reservation.cover(held, source.memory_needed(&request) + len, || 0)?;
        let pixels = seeking.decode(source, &request, new_seek_points, stopwatch)?;
        pack(pixels, sized(&mut shared.0[index].bytes, len));
        Ok(Some((region, dtype)))
    }
}
