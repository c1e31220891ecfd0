//! The few fields of XLA's protocol buffers that cross the C API.

use std::collections::BTreeMap;

use infeed_engine::Result;
use prost::Message;

use crate::failure;

#[derive(Message)]
struct CompileOptions {
    #[prost(message, optional, tag = "3")]
    build: Option<BuildOptions>,
    #[prost(btree_map = "string, message", tag = "7")]
    flags: BTreeMap<String, Flag>,
}

#[derive(Message, PartialEq)]
struct Flag {
    #[prost(bool, optional, tag = "2")]
    enabled: Option<bool>,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "1")]
    device_ordinal: i64,
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(int64, tag = "5")]
    partitions: i64,
    #[prost(bool, tag = "6")]
    use_spmd_partitioning: bool,
    #[prost(bool, tag = "19")]
    use_shardy: bool,
}

/// Options that partition one program over the plugin's choice of `devices` devices, with the
/// named compiler flags turned off.
pub(super) fn compile_options(devices: usize, disabled: &[&str]) -> Vec<u8> {
    let build = BuildOptions {
        device_ordinal: -1,
        replicas: 1,
        partitions: devices as i64,
        use_spmd_partitioning: devices > 1,
        use_shardy: devices > 1,
    };
    let flags = disabled.iter().map(|&name| (name.into(), Flag { enabled: Some(false) })).collect();
    CompileOptions { build: Some(build), flags }.encode_to_vec()
}

#[derive(Message)]
struct ModuleWithConfig {
    #[prost(message, required, tag = "1")]
    module: Module,
}

#[derive(Message)]
struct Module {
    #[prost(message, required, tag = "4")]
    signature: Signature,
}

#[derive(Message)]
struct Signature {
    #[prost(message, repeated, tag = "1")]
    parameters: Vec<Parameter>,
}

/// One device's part of an argument, as the compiler laid it out.
#[derive(Message)]
pub(crate) struct Parameter {
    #[prost(uint64, repeated, tag = "3")]
    pub dimensions: Vec<u64>,
    #[prost(message, required, tag = "5")]
    layout: Layout,
}

#[derive(Message)]
struct Layout {
    #[prost(uint64, repeated, tag = "1")]
    minor_to_major: Vec<u64>,
    #[prost(message, repeated, tag = "6")]
    tiles: Vec<Tile>,
}

#[derive(Message)]
struct Tile {
    #[prost(uint64, repeated, tag = "1")]
    dimensions: Vec<u64>,
}

pub(super) fn parameters(optimized_program: &[u8]) -> Result<Vec<Parameter>> {
    ModuleWithConfig::decode(optimized_program)
        .map(|program| program.module.signature.parameters)
        .map_err(|error| failure(format!("the compiled program is unreadable: {error}")))
}

impl Parameter {
    /// The layout as XLA prints it: axes from the innermost, then tiles, as in `{1,0:T(8,128)}`.
    pub(crate) fn layout(&self) -> String {
        let list = |values: &[u64]| values.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let tiles: String =
            self.layout.tiles.iter().map(|tile| format!("({})", list(&tile.dimensions))).collect();
        let separator = if tiles.is_empty() { "" } else { ":T" };
        format!("{{{}{separator}{tiles}}}", list(&self.layout.minor_to_major))
    }

    /// Whether the axes lie in the host's order, so that an upload transposes nothing.
    pub(crate) fn is_row_major(&self) -> bool {
        self.layout.minor_to_major.is_sorted_by(|inner, outer| inner > outer)
    }

    /// The size on the device over the size on the host: the innermost axes fill whole tiles.
    pub(crate) fn padding(&self) -> f64 {
        let Some(tile) = self.layout.tiles.first() else { return 1.0 };
        let size = |&axis: &u64| self.dimensions.get(axis as usize).copied().unwrap_or(1).max(1);
        let sizes = self.layout.minor_to_major.iter().map(size).chain(std::iter::repeat(1));
        let padded =
            |(&tile, size): (&u64, u64)| size.next_multiple_of(tile.max(1)) as f64 / size as f64;
        tile.dimensions.iter().rev().zip(sizes).map(padded).product()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tiled(dimensions: &[u64], minor_to_major: &[u64]) -> Parameter {
        let tiles = vec![Tile { dimensions: vec![8, 128] }, Tile { dimensions: vec![4, 1] }];
        let layout = Layout { minor_to_major: minor_to_major.to_vec(), tiles };
        Parameter { dimensions: dimensions.to_vec(), layout }
    }

    #[test]
    fn tiles_pad_the_innermost_axes() {
        let channels_last = tiled(&[128, 224, 224, 3], &[3, 2, 1, 0]);
        assert_eq!(channels_last.padding(), 128.0 / 3.0);
        assert!(channels_last.is_row_major());

        let planar = tiled(&[32, 224, 224, 3], &[2, 1, 3, 0]);
        assert_eq!(planar.padding(), 256.0 / 224.0);
        assert_eq!(planar.layout(), "{2,1,3,0:T(8,128)(4,1)}");
        assert!(!planar.is_row_major());
    }
}
