//! The scans of a progressive JPEG. Each brings some bits of a band of coefficients.

use infeed_tensor::Size;

use super::grid::Grid;
use super::header::Header;
use super::markers::{self, MAX_SCANS, Segment, len_before_marker, next_segment};

/// What one scan holds.
#[derive(Clone, Copy)]
pub(super) struct Scan {
    /// Whether it has each of the frame's components.
    pub(super) components: [bool; 3],
    /// Its first and last coefficient, in the order of coding. DC coefficients come alone.
    pub(super) band: [u8; 2],
    /// The lowest bit that it gives.
    pub(super) shift: u8,
    /// Whether it gives only that bit, after an earlier scan gave the higher ones.
    pub(super) refines: bool,
    /// Rows and columns of MCUs. In a scan of one component, these are its blocks.
    pub(super) mcus: Size,
    /// Those in one MCU of the frame.
    pub(super) sampling: Size,
    /// The MCUs in each restart interval. A scan without restarts is one interval.
    pub(super) interval: usize,
}

impl Scan {
    pub(super) fn is_dc(&self) -> bool {
        self.band[0] == 0
    }

    /// A bit for each of its coefficients.
    pub(super) fn band_bits(&self) -> u64 {
        u64::MAX << self.band[0] & u64::MAX >> (63 - self.band[1])
    }

    pub(super) fn intervals(&self) -> usize {
        self.mcus.area().div_ceil(self.interval)
    }
}

/// A scan's place in the file.
pub(super) struct ScanData<'a> {
    /// The definition of each component's Huffman table, if it needs one.
    pub(super) tables: [Option<&'a [u8]>; 3],
    pub(super) bytes: &'a [u8],
}

/// The totals of a progression that our decoder takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Progression {
    pub(super) scans: usize,
    pub(super) tables: usize,
    pub(super) intervals: usize,
}

impl Progression {
    /// Visits each scan in turn.
    ///
    /// Gives `None` unless the scans bring every bit of every coefficient exactly once and in
    /// order, with nothing unusual between them. The library decodes or explains the other files.
    pub(super) fn read<'a>(
        header: &Header<'a>,
        grid: Grid,
        mut visit: impl FnMut(Scan, ScanData<'a>) -> Option<()>,
    ) -> Option<Self> {
        let (mut header, mut totals) = (header.clone(), Self::default());
        let mut precision = Precision([[Precision::NONE; 64]; 3]);
        loop {
            let (scan, data) = read_scan(&header, grid)?;
            precision.add(&scan)?;
            totals.scans += 1;
            totals.tables += data.tables.iter().flatten().count();
            totals.intervals += scan.intervals();
            // Each restart marker takes two bytes, so the file's length bounds the totals.
            (totals.scans <= MAX_SCANS && scan.intervals() <= 1 + data.bytes.len() / 2)
                .then_some(())?;
            header.scan = &header.scan[data.bytes.len()..];
            visit(scan, data)?;
            loop {
                let segment @ Segment { marker, body } = next_segment(&mut header.scan).ok()?;
                match marker {
                    markers::START_OF_SCAN => break header.read_scan_header(body).ok()?,
                    markers::END_OF_IMAGE => {
                        return precision.is_full(grid.mcu.components).then_some(totals);
                    }
                    markers::HUFFMAN_TABLES | markers::RESTART_INTERVAL => {
                        header.read_segment(segment).ok()?;
                    }
                    0xE0..=0xEF | 0xFE => {}
                    _ => return None,
                }
            }
        }
    }
}

fn read_scan<'a>(header: &Header<'a>, grid: Grid) -> Option<(Scan, ScanData<'a>)> {
    let &[first, last, bits] = header.scan_header.last_chunk()?;
    let (listed, higher, shift) = (header.scan_components(), bits >> 4, bits & 15);
    let (is_dc, refines) = (first == 0, higher != 0);
    let has_band = if is_dc { last == 0 } else { first <= last && last < 64 && listed.len() == 1 };
    (has_band && shift <= 13 && (!refines || higher == shift + 1)).then_some(())?;

    let (mut components, mut tables) = ([false; 3], [None; 3]);
    let (mut mcus, mut sampling) = (grid.mcus, Size::new(1, 1));
    let mut unseen = header.components().iter().enumerate();
    for &[id, slots] in listed {
        let (index, _) = unseen.find(|(_, component)| component.id == id)?;
        components[index] = true;
        tables[index] = match (is_dc, refines) {
            (true, true) => None,
            (true, false) => Some(header.huffman_table(0, usize::from(slots >> 4))?),
            (false, _) => Some(header.huffman_table(1, usize::from(slots & 15))?),
        };
        if listed.len() == 1 {
            let (Size { height, width }, factor) = (header.size, grid.mcu.subsampling(index));
            mcus = Size::new(height.div_ceil(8 * factor.height), width.div_ceil(8 * factor.width));
            sampling = grid.mcu.sampling(index);
        }
    }
    let interval = header.mcus_between_restarts(mcus.area());
    let scan = Scan { components, band: [first, last], shift, refines, mcus, sampling, interval };
    Some((scan, ScanData { tables, bytes: &header.scan[..len_before_marker(header.scan)] }))
}

/// The lowest bit that each coefficient of each component has so far.
struct Precision([[u8; 64]; 3]);

impl Precision {
    const NONE: u8 = u8::MAX;

    fn add(&mut self, scan: &Scan) -> Option<()> {
        let expected = if scan.refines { scan.shift + 1 } else { Self::NONE };
        for (lowest, _) in self.0.iter_mut().zip(scan.components).filter(|&(_, has)| has) {
            let band = &mut lowest[scan.band[0].into()..=scan.band[1].into()];
            band.iter().all(|&bit| bit == expected).then(|| band.fill(scan.shift))?;
        }
        Some(())
    }

    fn is_full(&self, components: usize) -> bool {
        self.0[..components].iter().all(|lowest| *lowest == [0; 64])
    }
}
