//! Seek points: the decoder's state at every few MCUs, packed for storage.
//!
//! | Bytes | Version 1 |
//! |---|---|
//! | 1 | the version |
//! | 4 | the widths in bits of a position and of the three DC predictors |
//! | 2 | the number of MCUs from one point to the next |
//! | 4 | the low 32 bits of the file's length |
//! | rest | the points after the one at MCU 0, each field lowest bit first, with no gaps |
//!
//! Numbers are little-endian, and predictors are in two's complement.

use bytemuck::{Pod, Zeroable, cast};

use crate::Error;
use crate::scratch::Scratch;

const VERSION: u8 = 1;
const HEADER_LEN: usize = 11;
/// Four predictors of 1, as one number.
const ONES: u64 = 0x0001_0001_0001_0001;
/// The widest fields that one unaligned load can read.
const MAX_WIDTHS: [u8; 4] = [56, 16, 16, 16];

/// The most bytes of seek points that a file may have: 5.5% of its own.
pub(super) fn budget(file_len: usize) -> usize {
    (file_len as u64 * 11 / 200) as usize
}

/// All that is needed to start decoding at an MCU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Point {
    /// In bits of the unstuffed stream.
    pub(super) position: u64,
    /// Each component's last DC coefficient, and padding.
    pub(super) dc: [i16; 4],
}

impl Point {
    /// The state at the start of a restart interval.
    pub(super) fn at(position: usize) -> Self {
        Self { position: position as u64, dc: [0; 4] }
    }
}

/// Each component's sum of DC differences. They are kept wider than a [`Point`] has them, so that
/// each is loaded by itself: one load of all would wait long for the last store to any.
#[derive(Clone, Copy, Default)]
pub(super) struct Predictors([i64; 4]);

impl Predictors {
    #[inline(always)]
    pub(super) fn at(point: &Point) -> Self {
        Self(point.dc.map(i64::from))
    }

    /// Returns the new sum.
    #[inline(always)]
    pub(super) fn add(&mut self, component: usize, difference: i16) -> i16 {
        self.0[component % 4] += i64::from(difference);
        self.0[component % 4] as i16
    }

    #[inline(always)]
    pub(super) fn get(&self) -> [i16; 4] {
        [self.0[0] as i16, self.0[1] as i16, self.0[2] as i16, 0]
    }
}

/// Packed points that are plausible for a file. Their values may still be anything.
#[derive(Clone, Copy)]
pub(super) struct SeekPoints<'a> {
    packed: &'a [u8],
    widths: [u8; 4],
    spacing: usize,
    mcus: usize,
}

impl<'a> SeekPoints<'a> {
    /// `None` if the bytes cannot be the points of a file with this length and this many MCUs.
    pub(super) fn read(packed: &'a [u8], file_len: usize, mcus: usize) -> Option<Self> {
        let &[version, w0, w1, w2, w3, s0, s1, ref len @ ..] =
            packed.first_chunk::<HEADER_LEN>()?;
        let (widths, spacing) = ([w0, w1, w2, w3], u16::from_le_bytes([s0, s1]).into());
        let points = Self { packed, widths, spacing, mcus };
        let is_plausible = version == VERSION
            && *len == (file_len as u32).to_le_bytes()
            && widths.iter().zip(MAX_WIDTHS).all(|(&width, max)| width <= max)
            && w0 > 0
            && spacing > 0
            && packed.len() == points.packed_len();
        is_plausible.then_some(points)
    }

    /// The most memory that [`Self::pack`] takes.
    pub(super) fn memory_needed(file_len: usize, mcus: usize) -> usize {
        let sparsest = SeekPoints { packed: &[], widths: MAX_WIDTHS, spacing: 65_535, mcus };
        budget(file_len).max(sparsest.packed_len()) + 8
    }

    /// Keeps as many of the points, one for each MCU, as the file's [`budget`] allows.
    pub(super) fn pack(
        all: &[Point],
        file_len: usize,
        scratch: &'a mut Scratch,
    ) -> Result<Self, Error> {
        let last = all.last().map_or(0, |point| point.position);
        let dc_bits: [u16; 4] = cast(all.iter().fold(0, |bits, point| {
            // Each value doubled, and inverted if it is negative.
            let values: u64 = cast(point.dc);
            bits | ((values << 1) & !ONES) ^ ((values >> 15 & ONES) * 0xFFFF)
        }));
        let [y, cb, cr, _] = dc_bits.map(|bits| (u16::BITS - bits.leading_zeros()) as u8);
        let widths = [(last | 1).ilog2() as u8 + 1, y, cb, cr];
        let mut points = Self { packed: &[], widths, spacing: 1, mcus: all.len() };
        let affordable = budget(file_len).saturating_sub(HEADER_LEN) * 8 / points.point_bits();
        points.spacing = all.len().div_ceil(affordable + 1).min(u16::MAX.into());

        let len = points.packed_len();
        let packed = scratch.take(len + 8)?;
        packed[0] = VERSION;
        packed[1..5].copy_from_slice(&widths);
        packed[5..7].copy_from_slice(&(points.spacing as u16).to_le_bytes());
        packed[7..HEADER_LEN].copy_from_slice(&(file_len as u32).to_le_bytes());
        let (mut byte, mut pending, mut pending_bits) = (HEADER_LEN, 0, 0);
        for &Point { position, dc } in all.iter().step_by(points.spacing).skip(1) {
            let low = |at: usize| dc[at] as u64 & ((1 << widths[at + 1]) - 1);
            let predictors = low(0) | low(1) << y | low(2) << (y + cb);
            for (field, width) in [(position, widths[0]), (predictors, y + cb + cr)] {
                pending |= field << pending_bits;
                pending_bits += usize::from(width);
                packed[byte..byte + 8].copy_from_slice(&pending.to_le_bytes());
                byte += pending_bits / 8;
                (pending, pending_bits) = (pending >> (pending_bits & !7), pending_bits % 8);
            }
        }
        Ok(Self { packed: &packed[..len], ..points })
    }

    pub(super) fn as_bytes(&self) -> &'a [u8] {
        self.packed
    }

    /// The nearest MCU that has a point, at or before `mcu`.
    pub(super) fn at_or_before(&self, mcu: usize) -> usize {
        mcu - mcu % self.spacing
    }

    /// A position by which every MCU before `mcu` has ended.
    pub(super) fn end_of(&self, mcu: usize) -> usize {
        let next = mcu.next_multiple_of(self.spacing);
        if next < self.mcus { self.get(next).position as usize } else { usize::MAX }
    }

    /// The point at an MCU that has one.
    pub(super) fn get(&self, mcu: usize) -> Point {
        let Some(index) = (mcu / self.spacing).checked_sub(1) else { return Point::at(0) };
        let mut bit = HEADER_LEN * 8 + index * self.point_bits();
        // Each field is raised to the top of a word, from where one shift extends its sign.
        let mut next = |width: u8| {
            let (field, unused) = (self.bits_from(bit), 64 - u32::from(width));
            bit += usize::from(width);
            (field.unbounded_shl(unused), unused)
        };
        let [position, y, cb, cr] = self.widths;
        let [position, y, cb, cr] = [next(position), next(y), next(cb), next(cr)];
        let signed = |(field, unused): (u64, u32)| (field as i64).unbounded_shr(unused) as i16;
        Point { position: position.0 >> position.1, dc: [signed(y), signed(cb), signed(cr), 0] }
    }

    fn bits_from(&self, bit: usize) -> u64 {
        let rest = &self.packed[bit / 8..];
        let word = match rest.first_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (bit % 8)
    }

    fn point_bits(&self) -> usize {
        self.widths.iter().copied().map(usize::from).sum()
    }

    fn packed_len(&self) -> usize {
        HEADER_LEN + ((self.mcus - 1) / self.spacing * self.point_bits()).div_ceil(8)
    }
}
