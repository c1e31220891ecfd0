//! Reading a field several times for one slot.

use infeed_augment::Key;

use super::FieldReader;

/// One reading of a field. A field without views has a single one.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// The root of its random choices.
    pub(super) key: Key,
    pub(super) view: usize,
    views: usize,
}

impl Turn {
    /// The bytes that it fills, of the field's in a slot.
    pub(super) fn part_of(self, slot: &mut [u8]) -> &mut [u8] {
        let len = slot.len() / self.views;
        &mut slot[self.view * len..][..len]
    }
}

impl FieldReader {
    /// The turn for one view of the slot that has this key.
    pub(super) fn turn(&self, slot: Key, view: usize) -> Turn {
        let key = slot.named(&self.name);
        let key = self.views.map_or(key, |_| key.named("view").with(view as u64));
        Turn { key, view, views: self.views.unwrap_or(1) }
    }

    pub(super) fn turns(&self, slot: Key) -> impl Iterator<Item = Turn> {
        (0..self.views.unwrap_or(1)).map(move |view| self.turn(slot, view))
    }

    pub(super) fn name_of_view(&self, view: usize) -> String {
        self.views.map_or_else(|| self.name.clone(), |_| format!("{}[{view}]", self.name))
    }
}
