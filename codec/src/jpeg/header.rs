//! Everything before a JPEG's first scan. Tables stay where they are, as slices of the file.

use infeed_tensor::Size;

use super::grid::Grid;
use super::markers::{self, Segment, next_segment, truncated};
use super::progression::Progression;
use super::standard_tables::STANDARD_TABLES;
use super::{damaged, unsupported};
use crate::Error;

/// How a file's samples were coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Process {
    Sequential,
    Progressive,
    Lossless,
}

/// What the components mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Colours {
    Grey,
    YCbCr,
    Rgb,
    Cmyk,
    Ycck,
}

/// One colour component of the frame.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Component {
    pub(super) id: u8,
    /// Its blocks in each MCU.
    pub(super) sampling: Size,
    pub(super) quantisation_slot: u8,
}

/// The headers up to the first scan.
#[derive(Clone)]
pub(crate) struct Header<'a> {
    pub(crate) size: Size,
    pub(super) file: &'a [u8],
    pub(super) process: Process,
    pub(super) is_arithmetic: bool,
    /// The number of MCUs between restart markers, or 0.
    restart_interval: usize,
    /// The body of the first scan's header.
    pub(super) scan_header: &'a [u8],
    /// The rest of the file, starting with the first scan's coded data.
    pub(super) scan: &'a [u8],
    /// The scans of a progressive file, if our decoder takes it.
    pub(super) progression: Option<Progression>,
    /// Sixteen counts and the symbols, by class (DC, AC) and slot.
    huffman_tables: [[Option<&'a [u8]>; 4]; 2],
    /// 64 steps of one or two bytes, by slot.
    pub(super) quantisation_tables: [Option<&'a [u8]>; 4],
    components: [Component; 4],
    component_count: usize,
    has_jfif: bool,
    adobe_transform: Option<u8>,
}

impl<'a> Header<'a> {
    /// Reads a file that starts with the start-of-image marker.
    pub(crate) fn read(file: &'a [u8]) -> Result<Self, Error> {
        let mut header = Self {
            size: Size::default(),
            file,
            process: Process::Sequential,
            is_arithmetic: false,
            restart_interval: 0,
            scan_header: &[],
            scan: &file[2..],
            progression: None,
            huffman_tables: Default::default(),
            quantisation_tables: Default::default(),
            components: Default::default(),
            component_count: 0,
            has_jfif: false,
            adobe_transform: None,
        };
        loop {
            let segment = next_segment(&mut header.scan)?;
            if segment.marker == markers::START_OF_SCAN {
                header.read_scan_header(segment.body)?;
                header.progression = Grid::of_frame(&header)
                    .filter(|_| header.process == Process::Progressive)
                    .and_then(|grid| Progression::read(&header, grid, |_, _| Some(())));
                return Ok(header);
            }
            header.read_segment(segment)?;
        }
    }

    pub(super) fn read_segment(
        &mut self,
        Segment { marker, body }: Segment<'a>,
    ) -> Result<(), Error> {
        match (marker, body) {
            (markers::END_OF_IMAGE, _) => return Err(truncated()),
            (markers::HUFFMAN_TABLES, _) => self.read_huffman_tables(body)?,
            (markers::QUANTISATION_TABLES, _) => self.read_quantisation_tables(body)?,
            (markers::RESTART_INTERVAL, &[high, low]) => self.restart_interval = word(high, low),
            (markers::JFIF, [b'J', b'F', b'I', b'F', 0, ..]) => self.has_jfif |= body.len() >= 14,
            (markers::ADOBE, [b'A', b'd', b'o', b'b', b'e', _, _, _, _, _, _, transform, ..]) => {
                self.adobe_transform = Some(*transform);
            }
            (0xC0..=0xC3 | 0xC9..=0xCB, _) => self.read_frame(marker, body)?,
            (0xC5..=0xC7 | 0xCD..=0xCF | 0xDE, _) => return Err(unsupported("hierarchical")),
            (0xF7, _) => return Err(unsupported("JPEG-LS")),
            (markers::ARITHMETIC_TABLES | 0xDC | 0xE0..=0xEF | 0xFE, _) => {}
            _ => return Err(damaged(format_args!("marker {marker:#X} is out of place"))),
        }
        Ok(())
    }

    fn read_frame(&mut self, marker: u8, body: &[u8]) -> Result<(), Error> {
        let &[precision, h1, h0, w1, w0, count, ref components @ ..] = body else {
            return Err(damaged("its frame header is too short"));
        };
        if self.component_count > 0 || components.len() != 3 * usize::from(count) {
            return Err(damaged("its frame header is repeated or has the wrong length"));
        }
        self.size = Size::new(word(h1, h0), word(w1, w0));
        if precision != 8 {
            return Err(unsupported(format_args!("{precision}-bit samples")));
        }
        if !matches!(count, 1 | 3 | 4) {
            return Err(unsupported(format_args!("{count} components")));
        }
        if self.size.height == 0 {
            return Err(unsupported("a height given only after the scan (DNL)"));
        }
        self.is_arithmetic = marker & 8 != 0;
        self.process = match marker & 3 {
            2 => Process::Progressive,
            3 => Process::Lossless,
            _ => Process::Sequential,
        };
        self.component_count = count.into();
        for (component, &[id, factors, slot]) in
            self.components.iter_mut().zip(components.as_chunks().0)
        {
            let (height, width) = (usize::from(factors & 15), usize::from(factors >> 4));
            if !(1..=4).contains(&height) || !(1..=4).contains(&width) || slot > 3 {
                return Err(damaged("its frame header describes an impossible component"));
            }
            // A lone component is never interleaved, so its factors mean nothing.
            let sampling = if count == 1 { Size::new(1, 1) } else { Size::new(height, width) };
            *component = Component { id, sampling, quantisation_slot: slot };
        }
        Ok(())
    }

    fn read_huffman_tables(&mut self, mut body: &'a [u8]) -> Result<(), Error> {
        let malformed = || damaged("a Huffman table is malformed");
        while let Some((&place, rest)) = body.split_first() {
            let counts = rest.get(..16).ok_or_else(malformed)?;
            let symbols: usize = counts.iter().copied().map(usize::from).sum();
            if place & !0x13 != 0 || symbols > 256 {
                return Err(malformed());
            }
            let (table, rest) = rest.split_at_checked(16 + symbols).ok_or_else(malformed)?;
            self.huffman_tables[usize::from(place >> 4)][usize::from(place & 3)] = Some(table);
            body = rest;
        }
        Ok(())
    }

    fn read_quantisation_tables(&mut self, mut body: &'a [u8]) -> Result<(), Error> {
        while let Some((&place, rest)) = body.split_first() {
            let split = rest.split_at_checked(if place >> 4 == 0 { 64 } else { 128 });
            let slot = self.quantisation_tables.get_mut(usize::from(place & 15));
            let (Some((table, rest)), Some(slot)) = (split, slot) else {
                return Err(damaged("a quantisation table is malformed"));
            };
            (*slot, body) = (Some(table), rest);
        }
        Ok(())
    }

    pub(super) fn read_scan_header(&mut self, body: &'a [u8]) -> Result<(), Error> {
        if self.component_count == 0 {
            return Err(damaged("a scan comes before the frame header"));
        }
        match body.first() {
            Some(&count @ 1..=4) if body.len() == 4 + 2 * usize::from(count) => {
                self.scan_header = body;
                Ok(())
            }
            _ => Err(damaged("its scan header has the wrong length")),
        }
    }

    pub(crate) fn components(&self) -> &[Component] {
        &self.components[..self.component_count]
    }

    /// The largest sampling factors of any component.
    pub(super) fn most_sampling(&self) -> Size {
        self.components().iter().fold(Size::new(1, 1), |most, Component { sampling, .. }| {
            Size::new(most.height.max(sampling.height), most.width.max(sampling.width))
        })
    }

    /// The id and the Huffman slots of each component of the first scan.
    pub(super) fn scan_components(&self) -> &'a [[u8; 2]] {
        self.scan_header[1..self.scan_header.len() - 3].as_chunks().0
    }

    /// Guesses from the metadata as libjpeg does, since the standard does not say.
    pub(super) fn colours(&self) -> Colours {
        let named_rgb = self.components().iter().map(|component| component.id).eq(*b"RGB");
        match (self.component_count, self.adobe_transform) {
            (1, _) => Colours::Grey,
            (3, _) if self.has_jfif => Colours::YCbCr,
            (3, Some(0)) => Colours::Rgb,
            (3, None) if named_rgb || self.process == Process::Lossless => Colours::Rgb,
            (3, _) => Colours::YCbCr,
            (_, None | Some(0)) => Colours::Cmyk,
            _ => Colours::Ycck,
        }
    }

    /// Whether our own decoder takes this file.
    pub(crate) fn is_seekable(&self) -> bool {
        Grid::of(self).is_some()
    }

    /// Whether our own decoder takes this file, and it has a single scan.
    pub(crate) fn is_sequential(&self) -> bool {
        self.is_seekable() && self.progression.is_none()
    }

    /// The MCUs in each restart interval of a scan that has `mcus`.
    pub(super) fn mcus_between_restarts(&self, mcus: usize) -> usize {
        if self.restart_interval == 0 { mcus } else { self.restart_interval }
    }

    /// Falls back on the standard's example tables, as libjpeg does.
    pub(super) fn huffman_table(&self, class: usize, slot: usize) -> Option<&'a [u8]> {
        let stored = *self.huffman_tables[class].get(slot)?;
        stored.or(STANDARD_TABLES[class].get(slot).copied())
    }
}

fn word(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}
