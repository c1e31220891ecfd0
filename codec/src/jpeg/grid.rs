//! How an image that our decoder takes is cut into MCUs and blocks.

use infeed_tensor::Size;

use super::header::{Colours, Header, Process};

/// The MCUs of a grey image, or of a YCbCr image with one block of each chroma component in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    /// Rows and columns of MCUs.
    pub(super) mcus: Size,
    pub(super) mcu: McuShape,
}

/// The blocks of one MCU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct McuShape {
    pub(super) luma: Size,
    pub(super) components: usize,
}

impl Grid {
    /// `None` for the files that are left to the library decoder.
    pub(super) fn of(header: &Header) -> Option<Self> {
        let scanned = header.scan_components().iter().map(|&[id, _]| id);
        let has_one_scan = header.process == Process::Sequential
            && scanned.eq(header.components().iter().map(|component| component.id));
        Self::of_frame(header).filter(|_| has_one_scan || header.progression.is_some())
    }

    /// As [`Self::of`], whatever the scans are like.
    pub(super) fn of_frame(header: &Header) -> Option<Self> {
        let (luma, chroma) = header.components().split_first()?;
        let is_ours = !header.is_arithmetic
            && header.size.width > 0
            && matches!(header.colours(), Colours::Grey | Colours::YCbCr)
            && luma.sampling.height.max(luma.sampling.width) <= 2
            && chroma.iter().all(|component| component.sampling.area() == 1);
        let mcu = McuShape { luma: luma.sampling, components: 1 + chroma.len() };
        let mcus = Size::new(
            header.size.height.div_ceil(8 * mcu.luma.height),
            header.size.width.div_ceil(8 * mcu.luma.width),
        );
        is_ours.then_some(Self { mcus, mcu })
    }
}

impl McuShape {
    /// The rows and columns of blocks that a component has.
    pub(super) fn sampling(self, component: usize) -> Size {
        if component == 0 { self.luma } else { Size::new(1, 1) }
    }

    /// The pixels for each of a component's samples.
    pub(super) fn subsampling(self, component: usize) -> Size {
        if component == 0 { Size::new(1, 1) } else { self.luma }
    }

    pub(super) fn blocks(self) -> usize {
        self.luma.area() + self.components - 1
    }

    /// The component of a block, counted in the order of coding.
    pub(super) fn component_of(self, block: usize) -> usize {
        (block + 1).saturating_sub(self.luma.area())
    }
}
