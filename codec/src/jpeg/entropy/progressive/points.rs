//! The seek points of a progressive JPEG: each scan's state at the same few columns of every row.
//!
//! | Bytes | Version 2 |
//! |---|---|
//! | 1 | the version |
//! | 2 | the number of stripes that the columns of MCUs are cut into |
//! | 2 | the number of rows of MCUs, from the top, that have points |
//! | 4 | the low 32 bits of the file's length |
//! | rest | the points by row, then scan, then the scan's own row, then stripe |
//!
//! Those numbers are little-endian. A point is a few Exp-Golomb codes, highest bit first:
//!
//! | Scan | Field | Order of the code |
//! |---|---|---|
//! | any | the bits since the scan's last point | the logarithm of their mean, rounded down |
//! | AC | 0 if the run of empty blocks is what remains of the last point's, or else 1 + the run | 0 |
//! | first DC | for each component, twice its change, with the bits of a negative one inverted | 4 |

use std::ops::Range;

use super::blocks::State;
use crate::jpeg::grid::Grid;
use crate::jpeg::progression::Scan;

const VERSION: u8 = 2;
const HEADER_LEN: usize = 9;
const DC_ORDER: u32 = 4;

/// Columns of MCUs in nearly equal parts.
#[derive(Clone, Copy)]
pub(super) struct Stripes {
    count: u32,
    columns: u32,
    width: u32,
}

impl Stripes {
    fn new(count: u32, columns: u32) -> Self {
        Self { count, columns, width: columns.div_ceil(count.max(1)) }
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Range<usize>> {
        let (columns, width) = (self.columns as usize, self.width as usize);
        let starts = (0..).map(move |index| index * width).take_while(move |&at| at < columns);
        starts.map(move |at| at..columns.min(at + width))
    }

    pub(super) fn start_at_or_before(self, column: usize) -> usize {
        column - column % self.width as usize
    }
}

/// What a scan's next point is coded against.
#[derive(Clone, Copy, Default)]
pub(super) struct Trail {
    expected: State,
    order: u32,
}

impl Trail {
    pub(super) fn new(scan: &Scan, scan_len: usize, stripes: Stripes) -> Self {
        let points = scan.mcus.height * stripes.count as usize;
        Self { expected: State::default(), order: ((8 * scan_len / points) | 1).ilog2().min(24) }
    }

    #[inline(always)]
    fn pass(&mut self, scan: &Scan, point: State, columns: usize) {
        let run = usize::from(point.run).saturating_sub(columns * scan.sampling.width);
        self.expected = State { run: run as u16, ..point };
    }
}

fn dc_components(scan: &Scan) -> impl Iterator<Item = usize> {
    let count = if scan.is_dc() && !scan.refines { 3 } else { 0 };
    (0..count).filter(|&component| scan.components[component])
}

pub(super) struct PointWriter<'a> {
    out: &'a mut [u8],
    file_len: usize,
    stripes: Stripes,
    /// The whole bytes so far, which may be more than `out` holds, and the bits after them.
    len: usize,
    pending: u64,
    pending_bits: u32,
    /// The rows that fit, and their bytes.
    kept: (u16, usize),
}

impl<'a> PointWriter<'a> {
    /// Chooses as many stripes as are likely to fit `out`, given each scan and its bytes. If they
    /// do not, the last rows get no points.
    pub(super) fn new<'s>(
        out: &'a mut [u8],
        file_len: usize,
        grid: Grid,
        scans: impl Iterator<Item = (&'s Scan, usize)> + Clone,
    ) -> Self {
        let columns = grid.mcus.width as u32;
        let fits = |stripes: &Stripes| {
            let bits = scans.clone().map(|(scan, len)| {
                let position = Trail::new(scan, len, *stripes).order as usize + 3;
                let rest = if scan.is_dc() { 8 * dc_components(scan).count() } else { 3 };
                scan.mcus.height * stripes.count as usize * (position + rest)
            });
            HEADER_LEN + bits.sum::<usize>() / 8 <= out.len()
        };
        let finer = (2..=32.min(columns / 2)).map(|count| Stripes::new(count, columns));
        let stripes = finer.take_while(fits).last().unwrap_or(Stripes::new(1, columns));
        let (len, kept) = (HEADER_LEN, (0, HEADER_LEN));
        Self { out, file_len, stripes, len, pending: 0, pending_bits: 0, kept }
    }

    pub(super) fn stripes(&self) -> Stripes {
        self.stripes
    }

    /// Adds the point at the start of a stripe that is `columns` wide.
    pub(super) fn write(&mut self, scan: &Scan, trail: &mut Trail, point: State, columns: usize) {
        self.put((point.position - trail.expected.position) as u64, trail.order);
        if !scan.is_dc() {
            self.put(if point.run == trail.expected.run { 0 } else { 1 + u64::from(point.run) }, 0);
        }
        for component in dc_components(scan) {
            let change = point.dc[component].wrapping_sub(trail.expected.dc[component]);
            self.put(((change << 1 ^ change >> 15) as u16).into(), DC_ORDER);
        }
        trail.pass(scan, point, columns);
    }

    fn put(&mut self, value: u64, order: u32) {
        let code = value + (1 << order);
        let len = code.ilog2() + 1;
        for (bits, count) in [(0, len - 1 - order), (code, len)] {
            self.pending = self.pending << count | bits;
            self.pending_bits += count;
            while self.pending_bits >= 8 {
                self.pending_bits -= 8;
                self.store(self.pending >> self.pending_bits);
                self.len += 1;
            }
        }
    }

    fn store(&mut self, byte: u64) {
        if let Some(place) = self.out.get_mut(self.len) {
            *place = byte as u8;
        }
    }

    pub(super) fn end_row(&mut self) {
        self.store(self.pending << (8 - self.pending_bits));
        let len = self.len + usize::from(self.pending_bits > 0);
        if len <= self.out.len() {
            self.kept = (self.kept.0 + 1, len);
        }
    }

    /// `None` if the file is too small to afford even the header.
    pub(super) fn finish(self) -> Option<&'a [u8]> {
        let (rows, len) = self.kept;
        let out = self.out.get_mut(..len)?;
        out[0] = VERSION;
        out[1..3].copy_from_slice(&(self.stripes.count as u16).to_le_bytes());
        out[3..5].copy_from_slice(&rows.to_le_bytes());
        out[5..HEADER_LEN].copy_from_slice(&(self.file_len as u32).to_le_bytes());
        Some(out)
    }
}

/// Reads points that are plausible for a file. Their values may still be anything.
pub(super) struct PointReader<'a> {
    packed: &'a [u8],
    position: usize,
    stripes: Stripes,
    rows: usize,
}

impl<'a> PointReader<'a> {
    pub(super) fn new(bytes: &'a [u8], file_len: usize, grid: Grid) -> Option<Self> {
        let (&[version, s0, s1, r0, r1, ref len @ ..], _) =
            bytes.split_first_chunk::<HEADER_LEN>()?;
        let (count, rows) = (u16::from_le_bytes([s0, s1]), u16::from_le_bytes([r0, r1]).into());
        let stripes = Stripes::new(count.into(), grid.mcus.width as u32);
        let is_plausible = version == VERSION
            && *len == (file_len as u32).to_le_bytes()
            && (1..=stripes.columns).contains(&stripes.count)
            && rows <= grid.mcus.height;
        is_plausible.then_some(Self { packed: bytes, position: 8 * HEADER_LEN, stripes, rows })
    }

    pub(super) fn stripes(&self) -> Stripes {
        self.stripes
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    /// Reads the points of one of a scan's rows, and returns the one at column `start`.
    pub(super) fn read_line(
        &mut self,
        scan: &Scan,
        trail: &mut Trail,
        start: usize,
    ) -> Option<State> {
        let mut wanted = None;
        for columns in self.stripes.iter() {
            let mut point = trail.expected;
            point.position = point.position.checked_add(self.get(trail.order)?)?;
            if !scan.is_dc() {
                point.run = self.get(0)?.checked_sub(1).map_or(point.run, |run| run as u16);
            }
            for component in dc_components(scan) {
                let code = self.get(DC_ORDER)? as u16;
                let change = (code >> 1) as i16 ^ -((code & 1) as i16);
                point.dc[component] = point.dc[component].wrapping_add(change);
            }
            trail.pass(scan, point, columns.len());
            wanted = if columns.start == start { Some(point) } else { wanted };
        }
        wanted.filter(|_| self.position <= 8 * self.packed.len())
    }

    #[inline(always)]
    fn get(&mut self, order: u32) -> Option<usize> {
        let rest = self.packed.get(self.position / 8..)?;
        let word = match rest.first_chunk() {
            Some(&bytes) => bytes,
            None => std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)),
        };
        let window = u64::from_be_bytes(word) << (self.position % 8);
        let len = 2 * window.leading_zeros() + 1 + order;
        self.position += len as usize;
        (len <= 57).then(|| ((window >> (64 - len)) - (1 << order)) as usize)
    }
}
