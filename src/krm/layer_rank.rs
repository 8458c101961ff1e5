//! [`LayerRank`], the position of a layer in the order of a build.

/// Identifies the end of one visit to a layer. Ranks increase in the order of the build, so of two
/// layers that contain the same resource, the one with the greater rank is the higher layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LayerRank(pub u32);

impl LayerRank {
    /// The layer in which the current run takes place.
    pub const TOP: Self = Self(u32::MAX);
}

impl Default for LayerRank {
    fn default() -> Self {
        Self::TOP
    }
}
